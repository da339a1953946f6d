package conformance

import (
	"crypto/sha256"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weft-hpc/weft"
	"github.com/weft-hpc/weft/internal/mem"
	"github.com/weft-hpc/weft/nbc"
)

// Jobs with one placement must give the same bits, whatever their settings and whoever comes late.
func TestReductionsAreReproducible(t *testing.T) {
	const variable = "WEFT_TEST_DIGESTS"
	for _, placement := range placements {
		t.Run(placement.name, func(t *testing.T) {
			directory := t.TempDir()
			for i, setting := range alternatives {
				s := placement
				s.name, s.env, s.ghosts = setting, append(strings.Fields(setting), variable+"="+directory), strings.Count(setting, "ghost")
				s.run(t, func(t *testing.T, world *weft.Comm) {
					digests := reduceIllConditioned(t, world, i)
					path := filepath.Join(os.Getenv(variable), fmt.Sprint(world.Rank()))
					if first, err := os.ReadFile(path); err == nil {
						require.Equal(t, string(first), digests)
					} else {
						ok(t, os.WriteFile(path, []byte(digests), 0o600))
					}
				})
			}
		})
	}
}

// reduceIllConditioned returns a line for each result of sums in which every order rounds differently.
func reduceIllConditioned(t *testing.T, c *weft.Comm, variant int) string {
	var lines strings.Builder
	delays := rand.New(rand.NewPCG(uint64(variant), uint64(c.Rank())))
	for _, n := range scaled([]int{1, 60, 1000, 9000, 40_000, 300_000}, []int{1, 1000, 40_000}) {
		src := make([]float64, n*c.Size())
		for i, v := range pattern[uint32](len(src), c.Rank()) {
			src[i] = math.Ldexp(float64(int32(v)), int(v%40))
		}
		src[0] = []float64{1e16, 1, -1e16, 1}[c.Rank()%4]
		for _, k := range []struct {
			name  string
			start func(dst []float64) weft.Request
		}{
			{"Allreduce", func(dst []float64) weft.Request { return nbc.Allreduce(c, dst, src[:n], weft.Sum) }},
			{"Allreduce in place", func(dst []float64) weft.Request { return nbc.Allreduce(c, dst, dst[:copy(dst, src)], weft.Sum) }},
			{"Reduce", func(dst []float64) weft.Request { return nbc.Reduce(c, dst, src[:n], weft.Sum, 1) }},
			{"ReduceScatter", func(dst []float64) weft.Request { return nbc.ReduceScatter(c, dst, src, weft.Sum) }},
			{"Scan", func(dst []float64) weft.Request { return nbc.Scan(c, dst, src[:n], weft.Sum) }},
		} {
			dst := make([]float64, n)
			time.Sleep(time.Duration(delays.IntN(2)) * time.Millisecond)
			r := k.start(dst)
			time.Sleep(time.Duration(delays.IntN(2)) * time.Millisecond)
			ok(t, r.Wait())
			digest := sha256.Sum256(mem.Bytes(dst))
			if fmt.Fprintf(&lines, "%s of %d: %x\n", k.name, n, digest); strings.HasPrefix(k.name, "All") {
				same(t, repeat(digest, c.Size()), everyone(t, c, digest), "%s of %d", k.name, n)
			}
		}
	}
	return lines.String()
}
