// Package rma has Weft's one-sided communication: a rank reads, writes and updates another's memory
// while that one computes.
//
// A [Window] is always open to access. Offsets count elements. Put, Get and the accumulates hold
// their buffers, and need not have happened, until Flush, FlushAll, Unlock, RUnlock, Complete or
// Fence, which cover every goroutine's earlier calls. Run with WEFT_CHECK=1 to find a missing one.
//
// Puts are unordered. Accumulates and atomics are atomic per element against each other, and those
// from one origin happen in order. A completed remote write, followed by any Weft synchronisation,
// happens before later reads of [Window.Local], and the reverse. To poll, use FetchOp with
// weft.NoOp or a signal, never Local.
//
// Any goroutine may call any method. Operations on weft.NoRank succeed and do nothing.
package rma

import (
	"github.com/weft-hpc/weft"
	"github.com/weft-hpc/weft/internal/core"
	"github.com/weft-hpc/weft/internal/fault"
	"github.com/weft-hpc/weft/internal/mem"
	"github.com/weft-hpc/weft/internal/window"
	"github.com/weft-hpc/weft/progress"
)

// MaxElement is the size in bytes of the largest element type that a window may have.
const MaxElement = 256 << 10

// Window is memory that each rank of a communicator exposes to the others. T holds no pointers.
type Window[T any] struct{ w *window.Window }

// Option is a choice for a new window.
type Option func(*window.Spec)

// WithProgress starts this rank's part as if by [Window.SetProgress].
func WithProgress(mode progress.Mode) Option {
	return func(s *window.Spec) { s.Mode = &mode }
}

// WithCardAtomics asks for the network card's atomics, which need no processor at the target. They
// are used if every rank asks, the elements are 64-bit integers, and the window spans hosts on RC.
// A card is not atomic against a processor, so every accumulate on the window then goes through the
// card, an element at a time: good for counters and flags, and slow for arrays.
func WithCardAtomics() Option {
	return func(s *window.Spec) { s.CardAtomics = true }
}

// Allocate is a collective that makes a window over n zeroed elements of new memory. n may differ
// between ranks. Ranks of one host map each other's memory, which makes this the fastest kind.
func Allocate[T any](c *weft.Comm, n int, opts ...Option) (*Window[T], error) {
	return open[T](c, window.Spec{Count: n, Allocate: true}, opts)
}

// Create is a collective that makes a window over the caller's memory. That stays exposed, and
// referenced, until every rank has closed the window.
func Create[T any](c *weft.Comm, memory []T, opts ...Option) (*Window[T], error) {
	return open[T](c, window.Spec{Count: len(memory), Memory: mem.Bytes(memory)}, opts)
}

func open[T any](c *weft.Comm, spec window.Spec, opts []Option) (_ *Window[T], err error) {
	comm := (*core.Comm)(c)
	spec.Element = mem.SizeOf[T]()
	if spec.Type, err = core.Describe[T](comm); comm == nil {
		return nil, err
	}
	if err == nil {
		_, err = core.Extent[T](spec.Count)
	}
	if err == nil && spec.Element > MaxElement {
		err = fault.Invalid("an element of %d bytes is larger than a window's limit of %d", spec.Element, MaxElement)
	}
	if err != nil {
		return nil, comm.Refuse(err).Wait()
	}
	for _, opt := range opts {
		if opt != nil {
			opt(&spec)
		}
	}
	w, err := window.New(comm, spec)
	if err != nil {
		return nil, err
	}
	return &Window[T]{w}, nil
}

// Local returns this rank's elements. Those of an allocated window end with Close.
func (w *Window[T]) Local() []T { return mem.View[T](w.w.Local()) }

// Len returns the number of elements that a rank exposes, or 0 if there is no such rank.
func (w *Window[T]) Len(rank int) int { return w.w.Len(rank) }

// Close completes this rank's operations, releases its locks and fails its waits. It never waits for
// a peer's call: this rank's memory stays exposed until every rank has closed. Closing again, or
// closing nil, does nothing. A transfer that another goroutine is making meanwhile may be cut short, in
// which case it or its flush gives weft.ErrClosed.
func (w *Window[T]) Close() error {
	if w == nil {
		return nil
	}
	return w.w.Close()
}

// SetProgress chooses who serves the operations that ranks on other hosts aim at this one. It
// involves no other rank, and may be called at any time: origins learn of it in the background, and
// atomicity and order hold across the change.
func (w *Window[T]) SetProgress(mode progress.Mode) error { return w.w.SetProgress(mode) }

// Stats say who has served this rank's part of a window.
type Stats struct {
	// The messages, each of one or more operations, that were executed inside this rank's own calls,
	// by its helper, and by its ghost. What origins do by mapping, CMA or RDMA needs no serving.
	ByCaller, ByHelper, ByGhost uint64

	// Switches counts how often this rank, as an origin, changed between a target and its ghost.
	Switches uint64
}

// Stats returns the counters so far.
func (w *Window[T]) Stats() Stats { return Stats(w.w.Stats()) }
