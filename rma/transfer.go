package rma

import (
	"github.com/weft-hpc/weft"
	"github.com/weft-hpc/weft/internal/kernel"
	"github.com/weft-hpc/weft/internal/mem"
	"github.com/weft-hpc/weft/internal/window"
)

// Put copies src into a rank's window. It holds src until a flush.
func (w *Window[T]) Put(src []T, rank, offset int) error {
	return w.w.Put(mem.Bytes(src), rank, offset)
}

// Get copies from a rank's window into dst, which is valid after a flush.
func (w *Window[T]) Get(dst []T, rank, offset int) error {
	return w.w.Get(mem.Bytes(dst), rank, offset)
}

// Iput is a Put that needs no flush: its request ends when the data is visible at the target.
func (w *Window[T]) Iput(src []T, rank, offset int) weft.Request {
	return weft.Request(w.w.Iput(mem.Bytes(src), rank, offset))
}

// Iget is a Get that needs no flush: its request ends when the data is in dst.
func (w *Window[T]) Iget(dst []T, rank, offset int) weft.Request {
	return weft.Request(w.w.Iget(mem.Bytes(dst), rank, offset))
}

// Accumulate combines src into a rank's window, atomically per element. It holds src until a flush.
func (w *Window[T]) Accumulate(src []T, rank, offset int, op weft.Op) error {
	return w.w.Accumulate(mem.Bytes(src), rank, offset, kernel.Op(op))
}

// AccumulateAt combines src[i] into the element at offsets[i], in order. Offsets may repeat. It holds
// src until a flush, and is done with offsets on return.
func (w *Window[T]) AccumulateAt(src []T, rank int, offsets []int, op weft.Op) error {
	return w.w.AccumulateAt(mem.Bytes(src), rank, offsets, kernel.Op(op))
}

// GetAccumulate is an Accumulate that puts each element's previous value in old, which is valid
// after a flush. With weft.NoOp it is an atomic Get, and src is ignored.
func (w *Window[T]) GetAccumulate(old, src []T, rank, offset int, op weft.Op) error {
	return w.w.GetAccumulate(mem.Bytes(old), mem.Bytes(src), rank, offset, kernel.Op(op))
}

// FetchOp combines v into one element and returns its previous value. It is complete on return.
func (w *Window[T]) FetchOp(v T, rank, offset int, op weft.Op) (old T, err error) {
	err = w.w.FetchOp(mem.Borrow(&old), mem.Borrow(&v), rank, offset, kernel.Op(op))
	return old, err
}

// CompareAndSwap stores replacement in one element if that has the same bits as old, and returns its
// previous value. It is complete on return.
func (w *Window[T]) CompareAndSwap(old, replacement T, rank, offset int) (previous T, err error) {
	pair := [2]T{old, replacement}
	err = w.w.CompareAndSwap(mem.Borrow(&previous), mem.Borrow(&pair), rank, offset)
	return previous, err
}

// Stride is Count runs of Block elements, whose starts are Local elements apart in the buffer and
// Remote apart in the window. No field is negative, and the runs that a Put or a Get writes must not
// overlap. Column j of a row-major n×n window is Stride{n, 1, 1, n} at offset j.
type Stride struct{ Count, Block, Local, Remote int }

// PutStrided is a Put of runs, which travel together.
func (w *Window[T]) PutStrided(src []T, rank, offset int, s Stride) error {
	return w.w.PutStrided(mem.Bytes(src), rank, offset, window.Stride(s))
}

// GetStrided is a Get of runs, which travel together.
func (w *Window[T]) GetStrided(dst []T, rank, offset int, s Stride) error {
	return w.w.GetStrided(mem.Bytes(dst), rank, offset, window.Stride(s))
}

// AccumulateStrided is an Accumulate of runs, which travel together.
func (w *Window[T]) AccumulateStrided(src []T, rank, offset int, s Stride, op weft.Op) error {
	return w.w.AccumulateStrided(mem.Bytes(src), rank, offset, window.Stride(s), kernel.Op(op))
}
