package weft

import (
	"context"

	"github.com/weft-hpc/weft/internal/core"
	"github.com/weft-hpc/weft/internal/fault"
	"github.com/weft-hpc/weft/internal/mem"
)

// Request is a handle on an operation, which goes on whether or not anyone waits for it. It is a
// small value: any goroutine may copy it and ask, any number of times, for the same answer.
// Dropping it cancels nothing. The zero Request is complete.
type Request core.Request

// Wait blocks until the operation ends, and meanwhile does any work that this rank or its
// neighbours need done.
func (r Request) Wait() error { return core.Request(r).Wait() }

// WaitContext is Wait that gives up with ctx's error. The operation is then still in flight, and
// still owns its buffers.
func (r Request) WaitContext(ctx context.Context) error { return core.Request(r).WaitContext(ctx) }

// Test reports, without blocking, whether the operation has ended, and if so its error.
func (r Request) Test() (bool, error) { return core.Request(r).Test() }

// Done returns a channel that is closed when the operation ends, for use in a select. Wait then
// gives its error.
func (r Request) Done() <-chan struct{} { return core.Request(r).Done() }

// Cancel withdraws a receive that has not been matched, which then ends with [ErrCanceled]. It
// reports false, and does nothing, for any other operation.
func (r Request) Cancel() bool { return core.Request(r).Cancel() }

// WaitAll waits for all the operations, even after one has failed, and returns the first one's error
// among those that did.
func WaitAll(rs ...Request) (err error) {
	for _, r := range rs {
		if failure := r.Wait(); err == nil {
			err = failure
		}
	}
	return err
}

// WaitAny waits until one of the operations has ended, and returns the first such's index and error.
// A Request stays complete, so remove it before waiting for the next. With none, it gives -1 and
// [ErrInvalid].
func WaitAny(rs ...Request) (int, error) {
	if len(rs) == 0 {
		return -1, fault.Invalid("WaitAny needs at least one request")
	}
	return core.WaitAny(mem.Convert[core.Request](rs))
}
