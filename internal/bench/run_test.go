package bench

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weft-hpc/weft"
	"github.com/weft-hpc/weft/wefttest"
)

func TestMain(m *testing.M) { wefttest.Main(m) }

// run returns the lines that a plan prints on this rank, with batches too short to mean anything.
func run(t *testing.T, world *weft.Comm, args ...string) []string {
	p, err := NewPlan(args, Options{Min: 8, Max: 16, Count: 1, Batch: time.Microsecond})
	require.NoError(t, err)
	var out strings.Builder
	require.NoError(t, p.Run(world, &out))
	return strings.FieldsFunc(out.String(), func(r rune) bool { return r == '\n' })
}

func TestEveryOperationRuns(t *testing.T) {
	for _, job := range []struct {
		ranks, hosts int
		sizes        []string
	}{{2, 1, []string{"0", "8", "33k"}}, {3, 2, []string{"57"}}} {
		t.Run(fmt.Sprintf("%d ranks on %d hosts", job.ranks, job.hosts), func(t *testing.T) {
			var rows []string
			for _, group := range groups {
				for _, op := range group.operations {
					for _, size := range job.sizes {
						rows = append(rows, op.name+"/"+size)
					}
				}
			}
			wefttest.Run(t, job.ranks, func(t *testing.T, world *weft.Comm) {
				lines := run(t, world, rows...)
				if world.Rank() != 0 {
					require.Empty(t, lines)
					return
				}
				require.Len(t, lines, len(rows))
				for i, row := range rows {
					require.Regexp(t, `^`+row+` \d+\.\d$`, lines[i])
				}
			}, wefttest.Hosts(job.hosts), wefttest.Timeout(5*time.Minute))
		})
	}
}

func TestSweepsPrintGoBenchmarkLines(t *testing.T) {
	wefttest.Run(t, 2, func(t *testing.T, world *weft.Comm) {
		lines := run(t, world)
		if world.Rank() != 0 {
			return
		}
		require.Equal(t, "ranks: 2", lines[2])
		for _, line := range lines[3:] {
			require.Regexp(t, `^Benchmark[A-Z]\S+/bytes=\d+ +\d+( +[\d.]+ \S+)+$`, line)
		}
		all := strings.Join(lines, "\n")
		require.Regexp(t, `Pingpong/bytes=16 .* ns/op .* MB/s .* one-way-ns`, all)
		require.Regexp(t, `Allreduce/bytes=8 .* ns/op .* MB/s .* overlap-%`, all)
	})
}
