package bench

import (
	"fmt"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/weft-hpc/weft"
	"github.com/weft-hpc/weft/nbc"
)

var standardSweep = []string{
	"pingpong", "stream", "put", "get", "accumulate", "barrier", "bcast", "allreduce", "allgather", "alltoall",
}

// sizeless operations do the same at any size, so they have one row in a sweep.
var sizeless = []string{"barrier", "fetchadd", "fetchadd-heap", "compare-and-swap", "new-dup", "new-split"}

// sweepRows doubles the size from first for as long as it stays within limit.
func sweepRows(op operation, first, limit int) []row {
	if slices.Contains(sizeless, op.name) {
		return []row{{op, 0, op.name + "/0"}}
	}
	var rows []row
	for bytes := first; bytes <= limit; bytes = max(2*bytes, 1) {
		rows = append(rows, row{op, bytes, fmt.Sprintf("%s/%d", op.name, bytes)})
	}
	return rows
}

// benchmarkHeader and benchmarkLine write Go's benchmark format, which benchstat reads.
func benchmarkHeader(world *weft.Comm) string {
	return fmt.Sprintf("goos: %s\ngoarch: %s\nranks: %d\n", runtime.GOOS, runtime.GOARCH, world.Size())
}

func (p *Plan) benchmarkLine(world *weft.Comm, r row) (string, error) {
	t, err := measure(world, r, p.options.Batch)
	if err != nil {
		return "", err
	}
	name := fmt.Sprintf("Benchmark%s%s/bytes=%d", strings.ToUpper(r.name[:1]), r.name[1:], r.bytes)
	line := fmt.Sprintf("%-40s %9d %13.1f ns/op", name, t.iterations, t.nanoseconds)
	if moved := r.bytes * transfers(r.name); moved > 0 {
		line += fmt.Sprintf(" %11.2f MB/s", float64(moved)*1e3/t.nanoseconds)
	}
	if strings.HasPrefix(r.name, "pingpong") {
		line += fmt.Sprintf(" %11.1f one-way-ns", t.nanoseconds/2)
	}
	if start, overlaps := overlappable[r.name]; overlaps {
		share, err := p.overlap(world, r, start)
		if err != nil {
			return "", err
		}
		line += fmt.Sprintf(" %5.0f overlap-%%", 100*share)
	}
	return line, nil
}

// transfers is how many times SIZE bytes an iteration moves in sequence, for its bandwidth.
func transfers(operation string) int {
	switch {
	case strings.HasPrefix(operation, "new-"), slices.Contains(sizeless, operation):
		return 0
	case strings.HasPrefix(operation, "pingpong"):
		return 2
	case operation == "stream":
		return streamDepth
	case operation == "goroutines":
		return 2 * conversations * exchanges
	default:
		return 1
	}
}

// A starter prepares a function that starts a collective.
type starter func(*fixture) func() weft.Request

var overlappable = map[string]starter{
	"bcast": func(f *fixture) func() weft.Request {
		buf, nextRoot := f.buffer(1), f.roots()
		return func() weft.Request { return nbc.Bcast(f.world, buf, nextRoot()) }
	},
	"allreduce": func(f *fixture) func() weft.Request {
		src, dst := f.buffer(1), f.buffer(1)
		return func() weft.Request { return nbc.Allreduce(f.world, dst, src, weft.Sum) }
	},
	"allgather": func(f *fixture) func() weft.Request {
		src, dst := f.buffer(1), f.buffer(f.size)
		return func() weft.Request { return nbc.Allgather(f.world, dst, src) }
	},
	"alltoall": func(f *fixture) func() weft.Request {
		src, dst := f.buffer(f.size), f.buffer(f.size)
		return func() weft.Request { return nbc.Alltoall(f.world, dst, src) }
	},
}

// overlap returns the share of a collective's time that is hidden when every rank computes for as
// long between its start and its Wait, as the OSU benchmarks define it.
func (p *Plan) overlap(world *weft.Comm, r row, prepare starter) (float64, error) {
	timeWith := func(work int) (float64, error) {
		r.prepare = func(f *fixture) step {
			start := prepare(f)
			return func() error {
				request := start()
				compute(work)
				return request.Wait()
			}
		}
		t, err := measure(world, r, p.options.Batch)
		return t.nanoseconds, err
	}
	alone, err := timeWith(0)
	if err != nil {
		return 0, err
	}
	together, err := timeWith(int(alone / computeCost()))
	return min(max(1-(together-alone)/alone, 0), 1), err
}

// compute does a fixed amount of work. Watching the clock instead would count as overlap the time
// that a helper takes from the same core.
func compute(work int) {
	x := computed
	for range work {
		x = x*x + 1
	}
	computed = x
}

// computed keeps the compiler from dropping that work.
var computed uint64

// computeCost returns the nanoseconds that one unit of compute's work takes when undisturbed.
func computeCost() float64 {
	const work = 100_000
	best := time.Hour
	for range batches {
		start := now()
		compute(work)
		best = min(best, now()-start)
	}
	return float64(best) / work
}
