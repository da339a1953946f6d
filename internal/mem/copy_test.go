package mem

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func noise(n int) []byte {
	b := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{}).Read(b)
	return b
}

func TestCopyAgreesWithTheBuiltIn(t *testing.T) {
	original := noise(4 * Piece)
	for _, n := range []int{0, LongCopy - 1, LongCopy, LongCopy + 1, Piece + 77} {
		for _, apart := range []int{0, 1, 31, LongCopy, 2 * Piece, 2*Piece + 1, 2*Piece + 64, 2*Piece - 3} {
			for _, places := range [][2]int{{5, 5 + apart}, {5 + apart, 5}} {
				got, want, to, from := slices.Clone(original), slices.Clone(original), places[0], places[1]
				require.Equal(t, copy(want[to:][:n], want[from:]), Copy(got[to:][:n], got[from:]))
				require.True(t, bytes.Equal(want, got), "%d bytes from %d to %d", n, from, to)
			}
		}
	}
}

func TestCopyRunsLeavesTheGaps(t *testing.T) {
	src := noise(200)
	for block := 1; block <= 17; block++ {
		for count := range 6 {
			got, want := make([]byte, 200), make([]byte, 200)
			for run := range count {
				copy(want[1+run*(block+3):], src[run*2*block:][:block])
			}
			CopyRuns(got[1:], block+3, src, 2*block, block, count)
			require.Equal(t, want, got, "%d runs of %d", count, block)
		}
	}
	require.Panics(t, func() { CopyRuns(make([]byte, 23), 16, src, 8, 8, 2) })
}
