package board

import (
	"crypto/rand"
	"fmt"
	"math"
	mathrand "math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft-hpc/weft/internal/host"
	"github.com/weft-hpc/weft/internal/kernel"
	"github.com/weft-hpc/weft/internal/mem"
	"github.com/weft-hpc/weft/internal/reach"
	"github.com/weft-hpc/weft/internal/sched"
)

// A player is one rank of a board. All are in this process, so that a test decides who runs when.
type player struct {
	*Board
	t        *testing.T
	dst, src []int64
}

func (*player) Wake(int)            {}
func (*player) Dead(int) bool       { return false }
func (p *player) Ended(err error)   { require.NoError(p.t, err) }
func (*player) Identity(dst []byte) { clear(dst) }
func (*player) Combine(dst, left, right []byte) {
	kernel.For(kernel.Int64, kernel.Sum)(dst, left, right)
}

func seat(t *testing.T, ranks int) (players []*player) {
	group, err := host.Join(rand.Text(), [32]byte{}, 0, []int{0}, true)
	require.NoError(t, err)
	t.Cleanup(func() { group.Close() })
	require.True(t, group.CMA && !group.Crowded)
	place := group.Heap.Reserve(Size(ranks))
	for rank := range ranks {
		p := &player{t: t}
		p.Board, err = Open(&reach.Memory{Group: group}, p, place, make([]int32, ranks), rank)
		require.NoError(t, err)
		players = append(players, p)
	}
	return players
}

// Ranks relay only if each has a core, which the conformance suite cannot count on.
func TestRelayedReductionsAtAnyPace(t *testing.T) {
	random := mathrand.New(mathrand.NewPCG(1, 2))
	for ranks := 2; ranks <= 6; ranks++ {
		players := seat(t, ranks)
		for _, kind := range []sched.Kind{sched.Allreduce, sched.Reduce, sched.ReduceScatter, sched.Scan} {
			for _, stretch := range []int{1, 3, 12} { // the most polls that a rank makes in a row
				n := 40_000 + random.IntN(70_000)
				t.Run(fmt.Sprint(kind, ranks, stretch), func(t *testing.T) {
					start(players, kind, n, random.Int64())
					for slices.ContainsFunc(players, (*player).Busy) {
						p := players[random.IntN(ranks)]
						for range 1 + random.IntN(stretch) {
							p.Poll()
						}
					}
					checkSums(t, players, kind, n)
				})
			}
		}
	}
}

func TestTurnsWrapAround(t *testing.T) {
	const n, turn = 40_000, math.MaxUint32 - 1
	players := seat(t, 2)
	for rank, p := range players {
		p.done, p.announced, p.ring.allDone, p.desks[rank].done = turn, turn, turn, turn
		p.slot(rank, turn+1).stamp = turn + 2 - slots
	}
	for seed := range int64(3) {
		start(players, sched.Allreduce, n, seed+1)
		for worked := true; worked; {
			worked = players[0].Poll() || players[1].Poll()
		}
		require.False(t, slices.ContainsFunc(players, (*player).Busy))
		checkSums(t, players, sched.Allreduce, n)
	}
}

// start begins a reduction of n elements for each rank.
func start(players []*player, kind sched.Kind, n int, seed int64) {
	for rank, p := range players {
		p.dst, p.src = make([]int64, n*len(players)), make([]int64, n*len(players))
		if kind == sched.ReduceScatter {
			p.dst = p.dst[:n]
		}
		for i := range p.src {
			p.src[i] = seed * int64(i*len(players)+rank)
		}
		p.Start(&Collective{
			Call: sched.Call{Kind: kind, Element: 8, Bytes: 8 * len(p.dst)}, Signature: 1,
			Dst: mem.Bytes(p.dst), Src: mem.Bytes(p.src), Reducer: p,
		}, p)
	}
}

func checkSums(t *testing.T, players []*player, kind sched.Kind, n int) {
	sum := make([]int64, n*len(players))
	for rank, p := range players {
		for i, v := range p.src {
			sum[i] += v
		}
		require.True(t, kind != sched.Scan || slices.Equal(sum, p.dst), "rank %d", rank)
	}
	for rank, p := range players {
		if kind == sched.ReduceScatter {
			require.True(t, slices.Equal(sum[rank*n:][:n], p.dst), "rank %d", rank)
		} else if kind == sched.Allreduce || kind == sched.Reduce && rank == 0 {
			require.True(t, slices.Equal(sum, p.dst), "rank %d", rank)
		}
	}
}
