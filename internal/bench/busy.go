package bench

import (
	"time"

	"github.com/weft-hpc/weft"
	"github.com/weft-hpc/weft/nbc"
	"github.com/weft-hpc/weft/rma"
)

const (
	busyStretch = time.Millisecond
	headStart   = 100 * time.Microsecond
)

var busyOperations = []operation{
	{"busy-accumulate", "Accumulate and Flush on a window from Allocate", allocated(1, busyAccumulate)},
	{"busy-accumulate-heap", "the same on a window from Create", onHeap(1, busyAccumulate)},
	{"busy-bcast", "Bcast at its root, after the others have started theirs", busyBcast},
	{"busy-allreduce", "Allreduce, after the others have started theirs", busyAllreduce},
}

// againstBusyRanks times each rank in turn on one operation, started 0.1 ms into a 1 ms stretch in
// which every other rank computes. Every rank calls begin; the timed one calls timed as well.
func againstBusyRanks(f *fixture, begin func(turn int) weft.Request, timed step) step {
	return func() error {
		for turn := range f.size {
			if err := nbc.Barrier(f.world).Wait(); err != nil {
				return err
			}
			start := now()
			if f.rank != turn {
				request := begin(turn)
				computeUntil(start + busyStretch)
				if err := request.Wait(); err != nil {
					return err
				}
				continue
			}
			computeUntil(start + headStart)
			start = now()
			request := begin(turn)
			if err := timed(); err != nil {
				return err
			}
			if err := request.Wait(); err != nil {
				return err
			}
			f.timed += now() - start
		}
		return nil
	}
}

func busyAccumulate(f *fixture, w *rma.Window[float64]) step {
	return againstBusyRanks(f, func(int) weft.Request { return weft.Request{} }, accumulate[float64](weft.Sum)(f, w))
}

func busyBcast(f *fixture) step {
	buf := f.buffer(1)
	return againstBusyRanks(f, func(root int) weft.Request { return nbc.Bcast(f.world, buf, root) }, idle)
}

func busyAllreduce(f *fixture) step {
	src, dst := f.buffer(1), f.buffer(1)
	return againstBusyRanks(f, func(int) weft.Request { return nbc.Allreduce(f.world, dst, src, weft.Sum) }, idle)
}
