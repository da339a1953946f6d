package sched

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"os"
	"runtime/debug"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestMain(m *testing.M) {
	debug.SetGCPercent(400) // the checker keeps little and discards much
	os.Exit(m.Run())
}

// forEachAlgorithm runs a seeded subtest for each algorithm of each collective, and for the table.
func forEachAlgorithm(t *testing.T, test func(t *testing.T, rng *rand.Rand, kind Kind, a Algorithm)) {
	for kind := Barrier; kind.known(); kind++ {
		for i, a := range append(Algorithms(kind), auto) {
			t.Run(fmt.Sprintf("%v/%s", kind, cmp.Or(a, "table")), func(t *testing.T) {
				t.Parallel()
				test(t, rand.New(rand.NewPCG(uint64(kind), uint64(i))), kind, a)
			})
		}
	}
}

func mustCheck(t *testing.T, c trial) *machine {
	t.Helper()
	m, err := c.check()
	if err != nil {
		t.Fatalf("%v\nby %s on %d ranks: %+v", err, c.algorithm(), len(c.hosts), c)
	}
	return m
}

// Each rank count gets the same budget of work, and so at least one call and small counts many.
func TestEveryRankCount(t *testing.T) {
	forEachAlgorithm(t, func(t *testing.T, rng *rand.Rand, kind Kind, a Algorithm) {
		for size := 1; size <= 130; size++ {
			budget, suited := 20_000, false
			if size <= 16 {
				budget *= 8
			}
			for budget > 0 {
				c := forcedTrial(rng, kind, a, size)
				suited = suited || c.algorithm() == a
				budget -= mustCheck(t, c).work + 1000
			}
			twoLevels := a == twoLevel || a == lanes
			require.True(t, suited || a == auto || twoLevels && (size < 8 || a == lanes), "never ran on %d ranks", size)
		}
	})
}

// Where the work of all ranks together grows as the square of their number, the counts are lower.
func TestManyRanks(t *testing.T) {
	forEachAlgorithm(t, func(t *testing.T, rng *rand.Rand, kind Kind, a Algorithm) {
		sizes := []int{1000, 2049, 4096}
		toAll := kind == Allgather || kind == Alltoall || kind == ReduceScatter || kind >= Allgatherv
		if toAll || a == ring || a == pairwise {
			sizes = []int{516}
		}
		for _, size := range sizes {
			c := forcedTrial(rng, kind, a, size)
			c.elements = min(max(c.elements, 1), 37)
			c.element = min(c.element, 16*kib)
			if a == auto && size > 516 {
				c.element = 8
			}
			mustCheck(t, c)
		}
	})
}

// With empty blocks the checker holds no data, and can follow the transfers of logarithmic algorithms.
func TestManyRanksWithEmptyBlocks(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	for kind, algorithms := range [...][]Algorithm{Allgather: {doubling, bruck}, ReduceScatter: {halving, knomial}} {
		for _, a := range algorithms {
			c := forcedTrial(rng, Kind(kind), a, 4095)
			c.elements = 0
			mustCheck(t, c)
		}
	}
}

func TestOrderedForEveryRootAndPlacement(t *testing.T) {
	for _, a := range append(Algorithms(Reduce), auto) {
		for size := 1; size <= 6; size++ {
			for placement := range 1 << size {
				hosts := make([]int32, size)
				for rank := range hosts {
					hosts[rank] = int32(placement >> rank & 1)
				}
				for root := range size {
					mustCheck(t, trial{
						kind: Reduce, hosts: hosts, tuning: Tuning{Forced: map[Kind]Algorithm{Reduce: a}}, ordered: true,
						root: root, element: 64 * kib, elements: 1 + placement%11, inPlace: uint64(placement / 3),
					})
				}
			}
		}
	}
}

func TestOrderIgnoresInPlaceAndDatagram(t *testing.T) {
	rng := rand.New(rand.NewPCG(2, 2))
	for kind := Reduce; kind.reduces(); kind++ {
		for range 150 {
			c := randomTrial(rng, kind, 2+rng.IntN(23))
			one := mustCheck(t, c)
			c.inPlace, c.tuning.Datagram = ^c.inPlace, !c.tuning.Datagram
			for rank, p := range mustCheck(t, c).processes {
				require.True(t, sameResult(one.processes[rank], p), "rank %d: %+v", rank, c)
			}
		}
	}
}

func TestOrderIgnoresRoot(t *testing.T) {
	rng := rand.New(rand.NewPCG(3, 3))
	for _, a := range append(Algorithms(Reduce), auto) {
		for range 100 {
			c := forcedTrial(rng, Reduce, a, 2+rng.IntN(11))
			one := mustCheck(t, c).processes[c.root]
			c.root = (c.root + 1 + rng.IntN(len(c.hosts)-1)) % len(c.hosts)
			require.True(t, sameResult(one, mustCheck(t, c).processes[c.root]), "%+v", c)
		}
	}
}

func sameResult(p, q process) bool {
	return slices.EqualFunc(p.buffers[Dst], q.buffers[Dst], func(a, b cell) bool { return a.value == b.value })
}

func TestCheckerFindsFaults(t *testing.T) {
	dst, src := Ref{Dst, 0, 2}, Ref{Src, 0, 2}
	exchange := func(peer int) []Step {
		return []Step{{Action: Recv, Peer: peer, To: dst}, {Action: Send, Peer: peer, From: src}}
	}
	sum := []Step{{Action: Combine, To: dst, From: src, With: dst}}
	for want, rounds := range map[string]func(peer int) [][]Step{
		"deadlock":            func(peer int) [][]Step { return [][]Step{exchange(peer)[1:], exchange(peer)[:1]} },
		"unfinished transfer": func(peer int) [][]Step { return [][]Step{append(exchange(peer), sum...)} },
		"differently":         func(peer int) [][]Step { return [][]Step{exchange(peer), sum} },
		"rank 0 has":          func(peer int) [][]Step { return [][]Step{exchange(peer)} },
		"writes to a source":  func(int) [][]Step { return [][]Step{{{Action: Copy, To: src, From: dst}}} },
		"out of range":        func(int) [][]Step { return [][]Step{{{Action: Identity, To: dst.slice(1, 2)}}} },
		"elements meet": func(peer int) [][]Step {
			return [][]Step{{exchange(peer)[0], {Action: Send, Peer: peer, From: src.slice(0, 1)}}}
		},
	} {
		c := trial{kind: Allreduce, hosts: []int32{0, 1}, element: 1, elements: 2}
		m := c.machine()
		for rank := range m.processes {
			m.processes[rank].schedule = &Schedule{Rounds: rounds(1 - rank)}
		}
		err := m.run()
		if err == nil {
			err = c.checkReduced(m)
		}
		require.ErrorContains(t, err, want)
	}

	onlyRelease := trial{kind: Bcast, hosts: []int32{0, 1, 2}, element: 1}.machine()
	require.ErrorContains(t, checkBarrier(onlyRelease.processes), "can leave before")
}
