package sched

import "slices"

// shape is all that the table may know about a call, or about one level of a two-level call. Every
// member of the group sees the same shape.
type shape struct {
	kind     Kind
	size     int
	hosts    int
	bytes    int        // the whole of the longer buffer
	levels   *partition // nil within a level
	ordered  bool
	leftFold bool // a reduction must give the bits that shared memory would
	datagram bool
	lengths  bool // the lengths of an Allgatherv's blocks are known
}

// Choose returns the algorithm that BuildUneven uses for a call.
func Choose(call Call, topo *Topology, tuning Tuning) Algorithm {
	return shapeOf(call, topo, tuning).choose(tuning.Forced[call.Kind])
}

func shapeOf(call Call, topo *Topology, tuning Tuning) shape {
	s := shape{
		kind:     call.Kind,
		size:     topo.size(),
		hosts:    topo.hosts.parts(),
		bytes:    call.Bytes,
		levels:   topo.levels(keepsOrder(call.Kind, call.Ordered)),
		ordered:  call.Ordered,
		leftFold: topo.hosts.parts() == 1,
		datagram: tuning.Datagram,
		lengths:  true,
	}
	switch call.Kind {
	case Gather, Scatter, Allgather, Alltoall, ReduceScatter:
		s.bytes *= s.size
	}
	return s
}

// keepsOrder reports whether the lower level of a two-level algorithm must hold consecutive ranks.
func keepsOrder(k Kind, ordered bool) bool {
	return k == Scan || k == Exscan || k == ReduceScatter || ordered && (k == Reduce || k == Allreduce)
}

// resolve returns a, or if that is auto, the table's choice for a step of a composite algorithm.
func (b *builder) resolve(a Algorithm, k Kind, g group, bytes int) Algorithm {
	if a != auto {
		return a
	}
	s := shape{kind: k, size: g.size, hosts: g.hosts, bytes: bytes, ordered: b.ordered, leftFold: b.oneHost, datagram: b.datagram}
	if g.topo != nil {
		s.levels = g.topo.levels(keepsOrder(k, b.ordered))
	}
	return s.choose(auto)
}

// choose returns forced if it suits the shape, or else the first row of the table that does.
func (s shape) choose(forced Algorithm) Algorithm {
	if slices.Contains(kinds[s.kind].algorithms, forced) && s.suits(forced) {
		return forced
	}
	rows := table[s.kind]
	last := len(rows) - 1
	for _, r := range rows[:last] {
		if r.when(s) && s.suits(r.use) {
			return r.use
		}
	}
	return rows[last].use
}

// suits reports whether the algorithm can give the right result.
func (s shape) suits(a Algorithm) bool {
	switch a {
	case twoLevel, lanes:
		return s.levels != nil && 1 < s.levels.parts() && s.levels.parts() < s.size && (a == twoLevel || s.levels.uniform)
	case halving:
		return !s.ordered
	case ring:
		return !s.ordered || s.kind == Allgather || s.kind == Allgatherv
	case packed:
		return s.lengths
	default:
		return true
	}
}

// block returns the bytes for each member.
func (s shape) block() int { return s.bytes / s.size }

// local reports whether the members share a host.
func (s shape) local() bool { return s.hosts == 1 }

// flat reports whether the members share one host, or have one each.
func (s shape) flat() bool { return s.hosts == 1 || s.hosts == s.size }
