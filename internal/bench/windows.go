package bench

import (
	"errors"

	"github.com/weft-hpc/weft"
	"github.com/weft-hpc/weft/rma"
)

// Strided and scattered rows touch one element in every spread.
const spread = 4

var windowOperations = []operation{
	{"put", "Put and Flush on a window from Allocate", allocated(1, put[float64])},
	{"put-heap", "the same on a window from Create", onHeap(1, put[float64])},
	{"put-bytes", "the same as put on bytes at an odd address: any SIZE", allocated(1, put[byte])},
	{"get", "Get and Flush", allocated(1, get)},
	{"get-heap", "the same on a window from Create", onHeap(1, get)},
	{"iput", "Iput and Wait", allocated(1, iput)},
	{"iget", "Iget and Wait", allocated(1, iget)},
	{"accumulate", "Accumulate with Sum on float64, and Flush", allocated(1, accumulate[float64](weft.Sum))},
	{"accumulate-heap", "the same on a window from Create", onHeap(1, accumulate[float64](weft.Sum))},
	{"accumulate-replace", "the same as accumulate with Replace", allocated(1, accumulate[float64](weft.Replace))},
	{"accumulate-float32-max", "the same with Max on float32", allocated(1, accumulate[float32](weft.Max))},
	{"accumulate-int64-xor", "the same with Xor on int64", allocated(1, accumulate[int64](weft.Xor))},
	{"get-accumulate", "GetAccumulate and Flush", allocated(1, getAccumulate)},
	{"fetchadd", "FetchOp on one int64", allocated(1, fetchAdd)},
	{"fetchadd-heap", "the same on a window from Create", onHeap(1, fetchAdd)},
	{"compare-and-swap", "CompareAndSwap on one int64", allocated(1, compareAndSwap)},
	{"put-strided", "PutStrided to every fourth element, and Flush", allocated(spread, putStrided)},
	{"put-strided-heap", "the same on a window from Create", onHeap(spread, putStrided)},
	{"get-strided", "GetStrided and Flush", allocated(spread, getStrided)},
	{"accumulate-strided", "AccumulateStrided and Flush", allocated(spread, accumulateStrided)},
	{"accumulate-at", "AccumulateAt on the same elements, shuffled, and Flush", allocated(spread, accumulateAt)},
	{"accumulate-at-heap", "the same on a window from Create", onHeap(spread, accumulateAt)},
	{"signal", "PutSignal, then WaitSignal for the previous rank's", allocated(1, signal)},
	{"lock", "Lock, Put and Unlock", allocated(1, lockNext)},
	{"lock-contended", "the same with every rank aiming at rank 0", allocated(1, lockFirst)},
	{"rlock", "RLock, Get and RUnlock", allocated(1, readLock)},
	{"fence", "Put and Fence", allocated(1, fence)},
	{"post-start", "Post, Start, Put, Complete and Wait", allocated(1, postStart)},
}

// An access prepares a step on a window.
type access[T weft.Number] func(*fixture, *rma.Window[T]) step

// allocated runs an access on a window from rma.Allocate, of so many blocks and one element.
func allocated[T weft.Number](blocks int, prepare access[T]) func(*fixture) step {
	return onWindow(blocks, prepare, func(world *weft.Comm, n int) (*rma.Window[T], error) {
		return rma.Allocate[T](world, n)
	})
}

// onHeap is allocated for a window over an ordinary slice.
func onHeap[T weft.Number](blocks int, prepare access[T]) func(*fixture) step {
	return onWindow(blocks, prepare, func(world *weft.Comm, n int) (*rma.Window[T], error) {
		return rma.Create(world, make([]T, n))
	})
}

func onWindow[T weft.Number](blocks int, prepare access[T], open func(*weft.Comm, int) (*rma.Window[T], error)) func(*fixture) step {
	return func(f *fixture) step {
		w, err := open(f.world, f.bytes/width[T]()*blocks+1)
		if !f.ok(err) {
			return nil
		}
		f.later(w.Close)
		return prepare(f, w)
	}
}

// flushed completes the operation on the next rank that returned err.
func flushed[T weft.Number](f *fixture, w *rma.Window[T], err error) error {
	if err != nil {
		return err
	}
	return w.Flush(f.next)
}

func put[T weft.Number](f *fixture, w *rma.Window[T]) step {
	src := buffer[T](f, 1)
	return func() error { return flushed(f, w, w.Put(src, f.next, 0)) }
}

func get(f *fixture, w *rma.Window[float64]) step {
	dst := f.buffer(1)
	return func() error { return flushed(f, w, w.Get(dst, f.next, 0)) }
}

func iput(f *fixture, w *rma.Window[float64]) step {
	src := f.buffer(1)
	return func() error { return w.Iput(src, f.next, 0).Wait() }
}

func iget(f *fixture, w *rma.Window[float64]) step {
	dst := f.buffer(1)
	return func() error { return w.Iget(dst, f.next, 0).Wait() }
}

func accumulate[T weft.Number](op weft.Op) access[T] {
	return func(f *fixture, w *rma.Window[T]) step {
		src := buffer[T](f, 1)
		return func() error { return flushed(f, w, w.Accumulate(src, f.next, 0, op)) }
	}
}

func getAccumulate(f *fixture, w *rma.Window[float64]) step {
	src, old := f.buffer(1), f.buffer(1)
	return func() error { return flushed(f, w, w.GetAccumulate(old, src, f.next, 0, weft.Sum)) }
}

func fetchAdd(f *fixture, w *rma.Window[int64]) step {
	return func() error {
		_, err := w.FetchOp(1, f.next, 0, weft.Sum)
		return err
	}
}

func compareAndSwap(f *fixture, w *rma.Window[int64]) step {
	var steps int64
	return func() error {
		steps++
		_, err := w.CompareAndSwap(steps-1, steps, f.next, 0)
		return err
	}
}

func (f *fixture) stride() rma.Stride {
	return rma.Stride{Count: f.count, Block: 1, Local: 1, Remote: spread}
}

func putStrided(f *fixture, w *rma.Window[float64]) step {
	src := f.buffer(1)
	return func() error { return flushed(f, w, w.PutStrided(src, f.next, 0, f.stride())) }
}

func getStrided(f *fixture, w *rma.Window[float64]) step {
	dst := f.buffer(1)
	return func() error { return flushed(f, w, w.GetStrided(dst, f.next, 0, f.stride())) }
}

func accumulateStrided(f *fixture, w *rma.Window[float64]) step {
	src := f.buffer(1)
	return func() error { return flushed(f, w, w.AccumulateStrided(src, f.next, 0, f.stride(), weft.Sum)) }
}

func accumulateAt(f *fixture, w *rma.Window[float64]) step {
	jump := 7919 // a prime, so that no element comes twice
	if f.count%jump == 0 {
		jump = 1
	}
	src, offsets := f.buffer(1), make([]int, f.count)
	for i := range offsets {
		offsets[i] = i * jump % f.count * spread
	}
	return func() error { return flushed(f, w, w.AccumulateAt(src, f.next, offsets, weft.Sum)) }
}

func signal(f *fixture, w *rma.Window[float64]) step {
	src := f.buffer(1)
	var steps uint64
	return func() error {
		steps++
		if err := w.PutSignal(src, f.next, 0, 0); err != nil {
			return err
		}
		return w.WaitSignal(0, steps)
	}
}

func lockNext(f *fixture, w *rma.Window[float64]) step  { return lockedPut(f, w, f.next) }
func lockFirst(f *fixture, w *rma.Window[float64]) step { return lockedPut(f, w, 0) }

func lockedPut(f *fixture, w *rma.Window[float64], target int) step {
	src := f.buffer(1)
	return func() error {
		if err := w.Lock(target); err != nil {
			return err
		}
		return errors.Join(w.Put(src, target, 0), w.Unlock(target))
	}
}

func readLock(f *fixture, w *rma.Window[float64]) step {
	dst := f.buffer(1)
	return func() error {
		if err := w.RLock(f.next); err != nil {
			return err
		}
		return errors.Join(w.Get(dst, f.next, 0), w.RUnlock(f.next))
	}
}

func fence(f *fixture, w *rma.Window[float64]) step {
	src := f.buffer(1)
	return func() error { return errors.Join(w.Put(src, f.next, 0), w.Fence()) }
}

func postStart(f *fixture, w *rma.Window[float64]) step {
	src := f.buffer(1)
	return func() error {
		return errors.Join(w.Post(f.previous), w.Start(f.next), w.Put(src, f.next, 0), w.Complete(), w.Wait())
	}
}
