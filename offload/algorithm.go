package offload

import "github.com/weft-hpc/weft/internal/sched"

// planner picks and compiles schedules. It uses only algorithms in which a member sends to those a
// power of two places after it, so a group of n needs ⌈log₂ n⌉ connections each way, whatever the root.
type planner struct {
	rank, size int
	batch      int
	topology   *sched.Topology
	tuning     sched.Tuning
}

func newPlanner(rank, size, depth int, algorithms map[string]string) (planner, error) {
	forced, err := sched.ParseForced(algorithms)
	if err != nil {
		return planner{}, invalid("%v", err)
	}
	hosts := make([]int32, size)
	for member := range hosts {
		hosts[member] = int32(member)
	}
	return planner{rank, size, max(depth/2, 1), sched.NewTopology(hosts), sched.Tuning{Forced: forced}}, nil
}

// bcast plans a broadcast down a binomial tree or a pipelined chain, with the members renumbered
// from the root.
func (p planner) bcast(root, bytes int) (*plan, error) {
	call := sched.Call{Kind: sched.Bcast, Element: 1, Bytes: bytes}
	algorithm := sched.Algorithm("binomial")
	if p.hostUses("chain", call) {
		algorithm = "chain"
	}
	return compile(p.schedule(call, (p.rank-root+p.size)%p.size, algorithm), mapping{
		member: func(rank int) int { return (rank + root) % p.size },
		locate: func(r sched.Ref) span { return span{r.Offset, r.Length} },
	}, p.batch)
}

// allgather plans an allgather of the blocks that start at these offsets, the last being the end. The
// schedule is that for blocks of one byte, so its offsets count blocks.
func (p planner) allgather(starts []int) (*plan, error) {
	if p.hostUses("ring", sched.Call{Kind: sched.Allgather, Element: 1, Bytes: starts[p.size] / p.size}) {
		return compile(p.schedule(unitAllgather, p.rank, "ring"), mapping{
			member: func(rank int) int { return rank },
			locate: func(r sched.Ref) span { return between(starts, r.Offset, r.Offset+r.Length) },
		}, p.batch)
	}
	return p.bruck(starts)
}

// bruck plans Bruck's allgather. Since that sends backwards, the members are taken in reverse.
func (p planner) bruck(starts []int) (*plan, error) {
	mirror := func(rank int) int { return p.size - 1 - rank }
	return compile(p.schedule(unitAllgather, mirror(p.rank), "bruck"), mapping{
		member: mirror,
		locate: func(r sched.Ref) span { return between(starts, p.size-r.Offset-r.Length, p.size-r.Offset) },
	}, p.batch)
}

var unitAllgather = sched.Call{Kind: sched.Allgather, InPlace: true, Element: 1, Bytes: 1}

func between(starts []int, lo, hi int) span { return span{starts[lo], starts[hi] - starts[lo]} }

func (p planner) hostUses(algorithm sched.Algorithm, call sched.Call) bool {
	return sched.Choose(call, p.topology, p.tuning) == algorithm
}

func (p planner) schedule(call sched.Call, rank int, algorithm sched.Algorithm) *sched.Schedule {
	return sched.Build(call, rank, p.topology, sched.Tuning{Forced: map[sched.Kind]sched.Algorithm{call.Kind: algorithm}})
}
