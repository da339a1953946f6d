package offloaded

import (
	"slices"

	"github.com/weft-hpc/weft/internal/core"
	"github.com/weft-hpc/weft/internal/sched"
	"github.com/weft-hpc/weft/offload"
)

// layout is a communicator's ranks by host, as one rank sees them. Hosts are numbered in the order of
// their leaders, and so are the members of the group.
type layout struct {
	rank, host int
	hosts      [][]int // their ranks, in order
	leaders    []int
	hostOf     []int
	local      *sched.Topology // of this host's ranks
	recipes    map[sched.Call]*recipe
}

const cachedRecipes = 64

func newLayout(c *core.Comm) layout {
	l := layout{rank: c.Rank(), hostOf: make([]int, c.Size()), recipes: map[sched.Call]*recipe{}}
	numbers := map[int32]int{}
	for rank := range c.Size() {
		label := c.Engine().Job.Hosts[c.Process(rank)]
		host, seen := numbers[label]
		if !seen {
			host, numbers[label] = len(l.hosts), len(l.hosts)
			l.hosts, l.leaders = append(l.hosts, nil), append(l.leaders, rank)
		}
		l.hostOf[rank], l.hosts[host] = host, append(l.hosts[host], rank)
	}
	l.host = l.hostOf[l.rank]
	l.local = sched.NewTopology(make([]int32, len(l.hosts[l.host])))
	return l
}

func (l *layout) leads() bool { return l.leaders[l.host] == l.rank }

// recipe is one rank's part in a call: schedules on its host, around a leader's turn on the card.
type recipe struct {
	before, after sched.Schedule
	alongside     bool // the card need not wait for before

	card   offload.Collective // without its Buffer,
	buffer sched.Ref          // which is this
}

// recipe returns nil for a call that stays on the host.
func (l *layout) recipe(call sched.Call) *recipe {
	r := l.recipes[call]
	if r != nil {
		return r
	}
	switch call.Kind {
	case sched.Barrier:
		r = &recipe{card: offload.Collective{Kind: offload.Barrier}}
		r.before = l.onHost(sched.Call{Kind: sched.Gather, Element: 1}, l.leaders[l.host])
		r.after = l.spread(0, l.leaders[l.host])
	case sched.Bcast:
		r = l.bcast(call)
	case sched.Allgather:
		r = l.allgather(call.Bytes)
	default:
		return nil
	}
	if len(l.recipes) == cachedRecipes {
		clear(l.recipes)
	}
	l.recipes[call] = r
	return r
}

// onHost returns the schedule of a call among this host's ranks, from or to root.
func (l *layout) onHost(call sched.Call, root int) sched.Schedule {
	ranks := l.hosts[l.host]
	call.Root = slices.Index(ranks, root)
	s := sched.Build(call, slices.Index(ranks, l.rank), l.local, sched.Tuning{})
	for _, round := range s.Rounds {
		for i := range round {
			round[i].Peer = ranks[round[i].Peer]
		}
	}
	return *s
}

// spread broadcasts the first bytes of Dst on this host.
func (l *layout) spread(bytes, root int) sched.Schedule {
	return l.onHost(sched.Call{Kind: sched.Bcast, Element: 1, Bytes: bytes}, root)
}

func (l *layout) bcast(call sched.Call) *recipe {
	r := &recipe{
		card:   offload.Collective{Kind: offload.Bcast, Root: l.hostOf[call.Root]},
		buffer: sched.Ref{Buffer: sched.Dst, Length: call.Bytes},
	}
	if r.card.Root == l.host {
		r.before, r.alongside = l.spread(call.Bytes, call.Root), call.Root == l.rank
	} else {
		r.after = l.spread(call.Bytes, l.leaders[l.host])
	}
	return r
}

// allgather has the leaders exchange blocks that lie host by host: in Dst if that is rank order, and
// otherwise in Scratch, from which they are sorted.
func (l *layout) allgather(block int) *recipe {
	order := slices.Concat(l.hosts...)
	total, leader := block*len(order), l.leaders[l.host]
	r := &recipe{
		card:   offload.Collective{Kind: offload.Allgather},
		buffer: sched.Ref{Buffer: sched.Dst, Length: total},
		after:  l.spread(total, leader),
	}
	src := sched.Ref{Buffer: sched.Src, Length: block}
	if !l.leads() {
		r.before.Rounds = [][]sched.Step{{{Action: sched.Send, Peer: leader, From: src}}}
		return r
	}
	for _, ranks := range l.hosts {
		r.card.Blocks = append(r.card.Blocks, block*len(ranks))
	}
	blockOf := func(b sched.Buffer, i int) sched.Ref { return sched.Ref{Buffer: b, Offset: i * block, Length: block} }
	if !slices.IsSorted(order) {
		r.buffer.Buffer, r.before.Scratch = sched.Scratch, total
		var sort []sched.Step
		for i, rank := range order {
			sort = append(sort, sched.Step{Action: sched.Copy, To: blockOf(sched.Dst, rank), From: blockOf(sched.Scratch, i)})
		}
		r.after.Rounds = slices.Insert(r.after.Rounds, 0, sort)
	}
	first := slices.Index(order, leader)
	var gather []sched.Step
	for i, rank := range l.hosts[l.host][1:] {
		gather = append(gather, sched.Step{Action: sched.Recv, Peer: rank, To: blockOf(r.buffer.Buffer, first+1+i)})
	}
	r.before.Rounds = [][]sched.Step{append(gather, sched.Step{Action: sched.Copy, To: blockOf(r.buffer.Buffer, first), From: src})}
	return r
}
