package core

import (
	"context"
	"sync/atomic"

	"github.com/weft-hpc/weft/internal/fault"
	"github.com/weft-hpc/weft/internal/kernel"
)

// Op is an operation in flight. One that succeeds moves to its next generation and is reused, which
// is how its Requests know. One that fails is kept for them as it is.
type Op struct {
	generation uint64  // read atomically
	engine     *Engine // nil if it was refused outright
	err        error
	held       bool // its caller reads the outcome before it is reused
	offloaded  bool // see Collective.Offload

	sleepers []*sleeper
	done     chan struct{}

	transfer
}

// Request is a handle on one generation of an Op. The zero Request is complete.
type Request struct {
	op         *Op
	generation uint64
}

// Failed returns a Request that has ended with err, or the zero Request for nil.
func Failed(err error) Request {
	if err == nil {
		return Request{}
	}
	return Request{op: &Op{err: err}}
}

// NewOp starts an operation, which its maker must End. The caller holds the lock.
func (e *Engine) NewOp() *Op {
	op := e.ops.Get()
	if op.engine == nil { // set only once, since an old Request may read it with no lock
		op.engine = e
	}
	e.pending++
	return op
}

// Request returns a handle on the operation, which has not ended.
func (op *Op) Request() Request { return Request{op, op.generation} }

// End gives the operation its outcome. The caller holds the lock.
func (op *Op) End(err error) {
	e := op.engine
	if e.trace != nil {
		op.traceEnd(err)
	}
	e.pending--
	e.completions++
	if op.err = err; err == nil {
		kernel.StoreRelease64(&op.generation, op.generation+1)
	}
	if op.done != nil {
		close(op.done)
		op.done = nil
		e.watchers--
		e.woke = true
	}
	for _, s := range op.sleepers {
		e.wake(s)
	}
	op.sleepers = op.sleepers[:0]
	if !op.held {
		op.release()
	}
}

// release lets go of the buffer of an operation that has ended, and recycles it if it succeeded.
func (op *Op) release() {
	op.held, op.offloaded = false, false
	op.transfer.reset()
	if op.err == nil {
		op.engine.ops.Put(op)
	}
}

// succeeded needs no lock.
func (r Request) succeeded() bool {
	return r.op == nil || atomic.LoadUint64(&r.op.generation) != r.generation
}

// ended and outcome need the lock.
func (r Request) ended() bool { return r.succeeded() || r.op.err != nil }

func (r Request) outcome() error {
	if r.succeeded() {
		return nil
	}
	return r.op.err
}

// enter takes the lock, unless the request is known to have ended without it.
func (r Request) enter() (e *Engine, outcome error) {
	if r.succeeded() {
		return nil, nil
	}
	if e = r.op.engine; e == nil {
		return nil, r.op.err
	}
	e.Enter()
	return e, nil
}

// Wait blocks until the operation ends.
func (r Request) Wait() error {
	if r.succeeded() {
		return nil
	}
	return r.wait()
}

func (r Request) wait() error {
	e, err := r.enter()
	if e != nil {
		err = e.Await(r)
		e.Leave()
	}
	return err
}

// WaitContext blocks until the operation or ctx ends.
func (r Request) WaitContext(ctx context.Context) error {
	e, err := r.enter()
	if e == nil {
		return err
	}
	defer e.Leave()
	if e.await(ctx.Done(), []Request{r}) < 0 {
		return ctx.Err()
	}
	return r.outcome()
}

// Await is Wait for a caller that holds the lock, which it may release meanwhile.
func (e *Engine) Await(r Request) error {
	if !r.ended() {
		e.await(nil, []Request{r})
	}
	return r.outcome()
}

// WaitAny blocks until one of the requests, which are not none, has ended.
func WaitAny(requests []Request) (int, error) {
	for i, r := range requests {
		if r.succeeded() || r.op.engine == nil {
			return i, r.Wait()
		}
	}
	e := requests[0].op.engine
	e.Enter()
	defer e.Leave()
	i := e.await(nil, requests)
	return i, requests[i].outcome()
}

// testPolls bounds the work that one Test does.
const testPolls = 4

// Test reports whether the operation has ended, after doing the work that is ready.
func (r Request) Test() (bool, error) {
	e, err := r.enter()
	if e == nil {
		return true, err
	}
	if !r.ended() {
		e.Shm.KeepBack()
	}
	worked := true
	for i := 0; worked && i < testPolls && !r.ended(); i++ {
		worked = e.Poll()
	}
	ended, err := r.ended(), r.outcome()
	if ended || worked {
		e.idleTests = 0
	}
	idle := !ended && !worked && e.idled()
	e.Leave()
	if idle {
		e.GiveWay()
	}
	return ended, err
}

var closedChannel = func() chan struct{} {
	c := make(chan struct{})
	close(c)
	return c
}()

// Done returns a channel that is closed when the operation ends.
func (r Request) Done() <-chan struct{} {
	e, _ := r.enter()
	if e == nil {
		return closedChannel
	}
	defer e.Leave()
	if r.op.done == nil && !r.ended() {
		e.lingerBeforeWatching(r)
	}
	if r.ended() {
		return closedChannel
	}
	return r.op.watch()
}

// watch returns the channel that End will close, for which the helper stands by.
func (op *Op) watch() <-chan struct{} {
	if op.done == nil {
		op.done = make(chan struct{})
		op.engine.watchers++
	}
	return op.done
}

// Cancel withdraws a receive that has not been matched.
func (r Request) Cancel() bool {
	e, _ := r.enter()
	if e == nil {
		return false
	}
	defer e.Leave()
	if r.ended() || !r.op.entry.Queued() {
		return false
	}
	r.op.withdraw(fault.ErrCanceled)
	return true
}
