package verbs

import (
	"context"
	"errors"
	"math/bits"
	"syscall"
	"unsafe"
)

// CompletionQueue collects the completions of work requests.
//
// It must have room for every completion that can be outstanding: one that overflows is broken for
// good. A queue pair that fails completes all of its requests, unsignalled ones included.
type CompletionQueue struct {
	node
	channel  *CompletionChannel
	capacity int
}

// NewCompletionQueue creates a queue of at least so many entries. channel may be nil for a queue
// that will only be polled.
func (c *Context) NewCompletionQueue(entries int, channel *CompletionChannel) (*CompletionQueue, error) {
	if entries < 1 || entries > c.attributes.MaxCompletions {
		return nil, invalid("a completion queue of %d entries: the device takes 1 to %d", entries, c.attributes.MaxCompletions)
	}
	cq := &CompletionQueue{channel: channel}
	var parent *node
	var notify uintptr
	if channel != nil {
		parent, notify = &channel.node, channel.address()
	}
	return made(cq, cq.make(cq, "ibv_destroy_cq", func() (unsafe.Pointer, error) {
		pointer, err := verb("ibv_create_cq").create(c.address(), uintptr(entries), 0, notify, 0)
		if err == nil {
			cq.capacity = int((*cCQHead)(pointer).entries)
		}
		return pointer, err
	}, &c.node, parent))
}

// Close frees the queue and the queue pairs that use it. It does not wake a Wait: closing the
// channel does.
func (cq *CompletionQueue) Close() error { return cq.close() }

// Capacity is how many entries the device granted.
func (cq *CompletionQueue) Capacity() int { return cq.capacity }

// Poll moves up to len(into) completions into it, oldest first, and returns how many. A request
// that failed is not an error of Poll: see [Completion.Err].
func (cq *CompletionQueue) Poll(into []Completion) (int, error) {
	cq.use.Lock()
	if cq.closed.Load() {
		cq.use.Unlock()
		return 0, ErrClosed
	}
	n := cq.context.verbs.pollCQ.Poll(cq.pointer(), min(len(into), cq.capacity), unsafe.Pointer(unsafe.SliceData(into)))
	cq.use.Unlock()
	if n < 0 {
		return 0, verb("ibv_poll_cq").failure(syscall.EIO)
	}
	for i := range into[:n] {
		into[i].Immediate = bits.ReverseBytes32(into[i].Immediate)
	}
	return n, nil
}

// Notify asks for one notification on the queue's channel, when the next completion arrives; with
// solicitedOnly, the next that failed or receives a Solicited message. Completions that are in the
// queue already need not cause one, so poll once more before sleeping.
func (cq *CompletionQueue) Notify(solicitedOnly bool) error {
	if cq.channel == nil {
		return invalid("the completion queue has no channel to notify")
	}
	return cq.with(func() error {
		var only uintptr
		if solicitedOnly {
			only = 1
		}
		if result, _ := cq.context.verbs.notifyCQ.Call3(cq.address(), only, 0); result.Int() != 0 {
			return verb("ibv_req_notify_cq").failure(syscall.Errno(max(result.Int(), -result.Int())))
		}
		return nil
	})
}

// Wait is like Poll, but parks the goroutine until there is a completion or ctx ends. It takes every
// notification of the queue's channel, so no other queue should share that.
func (cq *CompletionQueue) Wait(ctx context.Context, into []Completion) (n int, err error) {
	if len(into) == 0 || cq.channel == nil {
		return 0, invalid("waiting needs room for a completion, and a queue with a channel")
	}
	if n, err = cq.Poll(into); n > 0 || err != nil {
		return n, err
	}
	err = cq.channel.wait(ctx, func() (bool, error) {
		for {
			if fired, err := cq.channel.Next(); err != nil {
				return false, err
			} else if fired == nil {
				break
			}
		}
		armed := cq.Notify(false)
		var polled error
		n, polled = cq.Poll(into)
		return n > 0, errors.Join(armed, polled)
	})
	return n, err
}
