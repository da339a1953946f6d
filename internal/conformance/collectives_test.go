package conformance

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weft-hpc/weft"
	"github.com/weft-hpc/weft/nbc"
)

var collectiveChecks = []check{
	{"every length", everyCollectiveLength},
	{"every root and rank count", everyRootAndRankCount},
	{"alloc buffers", collectivesOnAllocBuffers},
	{"many in flight", manyInFlight},
	{"barrier", barrierHoldsAll},
}

func (k collective) try(t *testing.T, x trial) {
	t.Helper()
	if err := k.start(x).finish(); err != nil {
		t.Fatalf("%s: %v", k.describe(x), err)
	}
}

// blockLengths straddle the limits between the ways in which a collective moves its data, for one
// block and for all of a rank's.
func blockLengths(ranks int) []int {
	const stage = 256 << 10 / 4
	return scaled(
		[]int{0, 1, 12 / ranks, 12/ranks + 1, 12, 13, 513, 1400, 4096, 4097, stage / ranks, stage/ranks + 1, stage, stage + 1, 2*stage + 1001},
		[]int{0, 1, 300, 4500})
}

// placing varies who works in place: nobody, everybody, or every other rank.
func placing(c *weft.Comm, i int) bool { return i%3 == 1 || i%3 == 2 && c.Rank()%2 == 0 }

func everyCollectiveLength(t *testing.T, c *weft.Comm) {
	for _, k := range collectives {
		t.Run(k.name, func(t *testing.T) {
			c := dup(t, c)
			for i, n := range blockLengths(c.Size()) {
				for j := range scaled(2, 1) {
					k.try(t, trial{c: c, n: n, root: (i + j) % c.Size(), inPlace: placing(c, i+j), seed: i + j})
				}
			}
		})
	}
}

func everyRootAndRankCount(t *testing.T, c *weft.Comm) {
	for ranks := 1; ranks <= c.Size(); ranks++ {
		if sub := firstRanks(t, c, ranks); sub != nil {
			tryEveryRoot(t, sub, scaled([]int{3, 70_000}, []int{3})...)
		}
	}
}

func tryEveryRoot(t *testing.T, c *weft.Comm, lengths ...int) {
	t.Helper()
	for i, k := range collectives {
		for root := 0; root == 0 || k.rooted && root < c.Size(); root++ {
			for _, n := range lengths {
				k.try(t, trial{c: c, n: n, root: root, inPlace: placing(c, i+root), seed: root})
			}
		}
	}
}

func collectivesOnAllocBuffers(t *testing.T, c *weft.Comm) {
	for i, k := range collectives {
		x := trial{c: c, n: scaled(70_000, 4500), root: i % c.Size(), inPlace: placing(c, i)}
		if c.Rank() != 1 || i%2 == 0 {
			x.memory = func(data []uint32) []uint32 { return shared(t, c, data) }
		}
		k.try(t, x)
	}
}

// The ranks start at different times, and wait in different orders.
func manyInFlight(t *testing.T, c *weft.Comm) {
	time.Sleep(time.Duration(c.Rank()%2) * 20 * time.Millisecond)
	lengths := scaled([]int{1, 0, 9000, 40, 66_000}, []int{1, 0, 40, 1100, 5})
	all := make([]started, scaled(6, 2)*len(collectives))
	for i := range all {
		x := trial{c: c, n: lengths[i%len(lengths)], root: i % c.Size(), inPlace: i%2 == 0, seed: i}
		all[i] = collectives[i%len(collectives)].start(x)
	}
	for i := range all {
		if c.Rank()%2 == 0 {
			i = len(all) - 1 - i
		}
		ok(t, all[i].finish(), collectives[i%len(collectives)].name)
	}
}

func barrierHoldsAll(t *testing.T, c *weft.Comm) {
	for late := range c.Size() {
		if c.Rank() == late {
			for range c.Size() - 1 {
				_, err := weft.Recv[int](c, nil, weft.AnySource, late)
				ok(t, err)
			}
			barrier(t, c)
			continue
		}
		r := nbc.Barrier(c)
		time.Sleep(3 * time.Millisecond)
		ended, _ := r.Test()
		require.False(t, ended, "rank %d has not started", late)
		ok(t, weft.Send[int](c, nil, late, late))
		ok(t, r.Wait())
	}
}
