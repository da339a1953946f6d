//go:build !rdma

package conformance

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft-hpc/weft"
	"github.com/weft-hpc/weft/internal/sched"
	"github.com/weft-hpc/weft/rma"
)

// Job i forces the i'th algorithm of every collective, on three hosts of two ranks. Its first five
// ranks make a group that is uneven.
func TestEveryAlgorithm(t *testing.T) {
	for i := range scaled(math.MaxInt, 1) {
		var forced []string
		for kind := sched.Barrier; kind <= sched.Alltoallv; kind++ {
			if algorithms := sched.Algorithms(kind); i < len(algorithms) {
				forced = append(forced, fmt.Sprintf("%s=%s", strings.ToLower(kind.String()), algorithms[i]))
			}
		}
		if forced == nil {
			return
		}
		s := setup{name: fmt.Sprint(i), ranks: 6, hosts: 3, env: []string{"WEFT_ALGORITHM=" + strings.Join(forced, ",")}}
		s.run(t, func(t *testing.T, world *weft.Comm) {
			for _, c := range []*weft.Comm{world, firstRanks(t, world, 5)} {
				for j, k := range collectives {
					kind := strings.ToLower(strings.TrimSuffix(strings.TrimSuffix(k.name, "Func"), "Alloc"))
					for l, n := range []int{0, 1, 700, 40_001} {
						if c != nil && strings.Contains(","+strings.Join(forced, ","), ","+kind+"=") {
							k.try(t, trial{c: c, n: n, root: (j + l) % c.Size(), inPlace: placing(c, j+l), seed: l})
						}
					}
				}
			}
		})
	}
}

// On one host, each of these mistakes would otherwise go unnoticed.
func TestCheckExposesMissingFlush(t *testing.T) {
	pair.with("WEFT_CHECK=1").run(t, func(t *testing.T, world *weft.Comm) {
		onEachMemory(func(t *testing.T, c *weft.Comm, m memory) {
			_, to := neighbours(c)
			w := window[int](t, c, m, 4)
			w.Local()[3] = 9
			src, got := []int{1}, []int{0}
			ok(t, errors.Join(w.Fence(), w.Put(src, to, 0), w.Accumulate([]int{2}, to, 1, weft.Sum),
				w.PutStrided([]int{3}, to, 2, rma.Stride{Count: 1, Block: 1}), w.Get(got, to, 3)))
			barrier(t, c)
			require.Equal(t, []int{0, 0, 0, 9}, w.Local(), "a barrier is no flush")
			require.Equal(t, []int{0}, got)
			src[0] = -1
			barrier(t, c)
			ok(t, w.Fence())
			require.Equal(t, []int{-1, 2, 3, 9}, w.Local(), "a buffer that is reused too early")
			require.Equal(t, []int{9}, got)
		})(t, world)
	})
}
