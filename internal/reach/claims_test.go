package reach

import (
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestClaimsFromBothEndsCoverEachByteOnce(t *testing.T) {
	for _, n := range []int{0, 1, pageSize, pageSize + 1, 2 * MaxPiece, 2*MaxPiece + 1, 5<<30 + 100} {
		var word atomic.Uint64
		work := Halves(n)
		work.Offer(&word)
		var claimed [4][][2]int
		var group sync.WaitGroup
		for i := range claimed {
			group.Go(func() {
				for start, end := work.Claim(&word, i%2 == 0); start != end; start, end = work.Claim(&word, i%2 == 0) {
					claimed[i] = append(claimed[i], [2]int{start, end})
				}
			})
		}
		group.Wait()
		pieces, covered := slices.Concat(claimed[:]...), 0
		slices.SortFunc(pieces, func(a, b [2]int) int { return a[0] - b[0] })
		for _, piece := range pieces {
			require.Equal(t, covered, piece[0])
			require.LessOrEqual(t, piece[1]-piece[0], MaxPiece)
			covered = piece[1]
		}
		require.Equal(t, n, covered)
	}
}

func TestLateHelperClaimsNothingOfTheNextWork(t *testing.T) {
	var word atomic.Uint64
	old, next := Halves(MaxPiece), Halves(MaxPiece)
	for range 1 << 17 {
		next.Generation++
		next.Offer(&word)
		if start, end := old.Claim(&word, true); start != end {
			t.Fatalf("it has claimed a piece of generation %d", next.Generation)
		}
	}
	start, end := next.Claim(&word, false)
	require.Equal(t, []int{MaxPiece / 2, MaxPiece}, []int{start, end})
}

func TestVastWorkIsClaimedInWholePieces(t *testing.T) {
	for _, pieces := range []int{countMask, countMask + 1, 3*countMask + 7} {
		var word atomic.Uint64
		work, covered := Work{Bytes: 3*pieces - 1, Piece: 3}, 0
		for start, end := work.Claim(&word, true); start != end; start, end = work.Claim(&word, true) {
			require.True(t, start == covered && start%work.Piece == 0)
			covered = end
		}
		require.Equal(t, work.Bytes, covered)
	}
}
