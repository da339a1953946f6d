package bench

import (
	"fmt"
	"slices"
	"time"

	"github.com/weft-hpc/weft"
	"github.com/weft-hpc/weft/nbc"
)

const (
	batches      = 9
	defaultBatch = 20 * time.Millisecond
)

// A timing is the median, over the batches, of the slowest rank's time for one iteration.
type timing struct {
	nanoseconds float64
	iterations  int // in each batch
}

// measure runs the row on every rank, in batches that last between half of target and all of it.
func measure(world *weft.Comm, r row, target time.Duration) (timing, error) {
	f := newFixture(world, r.bytes)
	step := r.prepare(f)
	var t timing
	err := f.preparationError
	if err == nil {
		t, err = f.time(step, target)
	}
	if err == nil {
		err = f.close() // after an error the job ends, and a clean-up could wait for ever
	}
	if err != nil {
		return t, fmt.Errorf("%s: %w", r.text, err)
	}
	return t, nil
}

func (f *fixture) time(step step, target time.Duration) (timing, error) {
	n := f.size
	if _, _, err := f.batch(step, n); err != nil { // warms up
		return timing{}, err
	}
	for ; ; n *= 2 {
		wall, _, err := f.batch(step, n)
		if err != nil {
			return timing{}, err
		}
		if float64(n)*wall >= float64(target/2) {
			break
		}
	}
	var times [batches]float64
	for i := range times {
		var err error
		if _, times[i], err = f.batch(step, n); err != nil {
			return timing{}, err
		}
	}
	slices.Sort(times[:])
	return timing{times[batches/2], n}, nil
}

// batch returns the slowest rank's wall time and its reported time, in nanoseconds per iteration.
func (f *fixture) batch(step step, n int) (wall, reported float64, err error) {
	if err := nbc.Barrier(f.world).Wait(); err != nil {
		return 0, 0, err
	}
	f.timed = 0
	start := now()
	for range n {
		if err := step(); err != nil {
			return 0, 0, err
		}
	}
	elapsed := now() - start
	if f.timed == 0 {
		f.timed = elapsed
	}
	times := []float64{float64(elapsed) / float64(n), float64(f.timed) / float64(n)}
	err = nbc.Allreduce(f.world, times, times, weft.Max).Wait()
	return times[0], times[1], err
}

var epoch = time.Now()

// now reads the monotonic clock alone, as the twin does; time.Now reads two.
func now() time.Duration { return time.Since(epoch) }

// computeUntil keeps the core busy, with no call to Weft.
func computeUntil(end time.Duration) {
	for now() < end {
		continue
	}
}
