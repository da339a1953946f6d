package sched

// Topology is the placement of a communicator's ranks on hosts. It is immutable.
type Topology struct {
	hosts partition // in the order of their lowest ranks
	runs  partition // the longest stretches of consecutive ranks that share a host
}

// NewTopology describes a communicator whose rank r runs on the host labelled hosts[r]. Only the
// labels' equality matters.
func NewTopology(hosts []int32) *Topology {
	hostOf, runOf := make([]int32, len(hosts)), make([]int32, len(hosts))
	numbers := map[int32]int32{}
	run := int32(-1)
	for rank, label := range hosts {
		if _, seen := numbers[label]; !seen {
			numbers[label] = int32(len(numbers))
		}
		if rank == 0 || label != hosts[rank-1] {
			run++
		}
		hostOf[rank], runOf[rank] = numbers[label], run
	}
	t := &Topology{hosts: newPartition(hostOf, len(numbers))}
	t.runs = t.hosts
	if int(run)+1 != len(numbers) {
		t.runs = newPartition(runOf, int(run)+1)
	}
	return t
}

func (t *Topology) size() int { return len(t.hosts.ranks) }

// consecutive reports whether listing the ranks host by host leaves them in order.
func (t *Topology) consecutive() bool { return t.hosts.parts() == t.runs.parts() }

// levels returns the lower level of a two-level algorithm. Only runs keep rank order.
func (t *Topology) levels(keepOrder bool) *partition {
	if keepOrder {
		return &t.runs
	}
	return &t.hosts
}

// world returns the group of all ranks, as rank sees it.
func (t *Topology) world(rank int) group {
	return group{size: t.size(), me: rank, rank: identity, hosts: t.hosts.parts(), topo: t}
}

// partition divides the ranks into parts, each within one host.
type partition struct {
	ranks    []int32 // part by part, ascending within each
	start    []int32 // where each part begins in ranks, then len(ranks)
	partOf   []int32 // by rank
	position []int32 // by rank: its place in ranks
	uniform  bool    // all parts have one size
}

func newPartition(partOf []int32, parts int) partition {
	p := partition{
		ranks:    make([]int32, len(partOf)),
		start:    make([]int32, parts+1),
		partOf:   partOf,
		position: make([]int32, len(partOf)),
		uniform:  true,
	}
	sizes := make([]int32, parts)
	for rank, part := range partOf {
		p.position[rank] = sizes[part]
		sizes[part]++
	}
	for part, size := range sizes {
		p.start[part+1] = p.start[part] + size
		p.uniform = p.uniform && size == sizes[0]
	}
	for rank, part := range partOf {
		p.position[rank] += p.start[part]
		p.ranks[p.position[rank]] = int32(rank)
	}
	return p
}

func (p *partition) parts() int          { return len(p.start) - 1 }
func (p *partition) part(rank int) int   { return int(p.partOf[rank]) }
func (p *partition) first(part int) int  { return int(p.start[part]) }
func (p *partition) size(part int) int   { return p.first(part+1) - p.first(part) }
func (p *partition) at(position int) int { return int(p.ranks[position]) }

// index returns rank's place within its part.
func (p *partition) index(rank int) int { return int(p.position[rank]) - p.first(p.part(rank)) }

// local returns the group of rank's part.
func (p *partition) local(rank int) group {
	part := p.part(rank)
	first := p.first(part)
	return group{size: p.size(part), me: p.index(rank), hosts: 1, rank: func(i int) int { return p.at(first + i) }}
}

// across returns a group of one rank from each part, the one at index(part). It includes rank.
func (p *partition) across(rank int, index func(part int) int) group {
	return group{size: p.parts(), me: p.part(rank), hosts: p.parts(), rank: func(part int) int {
		return p.at(p.first(part) + index(part))
	}}
}

// lane returns the group of the ranks that have rank's index in their parts, which must be uniform.
func (p *partition) lane(rank int) group {
	return p.across(rank, func(int) int { return p.index(rank) })
}

// spans merges contiguous blocks, one for each position, into one for each part.
func (p *partition) spans(byPosition blocks) blocks {
	return func(part int) Ref { return byPosition.span(p.first(part), p.first(part+1)) }
}

// hierarchy is a rank's view of a two-level algorithm in which one rank speaks for each part.
type hierarchy struct {
	local   group
	leader  int   // the member of local that speaks for it
	leaders group // meaningful only if leads
	leads   bool
	root    int // the root's member of leaders
}

// under returns rank's hierarchy when root leads its own part, and the lowest rank each other part.
func (p *partition) under(root, rank int) hierarchy {
	leader := func(part int) int {
		if part == p.part(root) {
			return p.index(root)
		}
		return 0
	}
	h := hierarchy{local: p.local(rank), leader: leader(p.part(rank)), leaders: p.across(rank, leader), root: p.part(root)}
	h.leads = h.local.me == h.leader
	return h
}
