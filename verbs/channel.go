package verbs

import (
	"context"
	"errors"
	"syscall"
	"unsafe"

	"github.com/weft-hpc/weft/csrc"
)

// CompletionChannel delivers the notifications that completion queues ask for with Notify.
type CompletionChannel struct {
	node
	waiter
	get, acknowledge csrc.Func
	fired            [2]uintptr // where the library names the queue; guarded by use
}

// NewCompletionChannel creates a completion channel.
func (c *Context) NewCompletionChannel() (*CompletionChannel, error) {
	ch := &CompletionChannel{get: getCQEvent.function(), acknowledge: verb("ibv_ack_cq_events").function()}
	ch.destroy = func() error {
		ch.waiter.close()
		return verb("ibv_destroy_comp_channel").do(ch.address())
	}
	return made(ch, ch.make(ch, "", func() (unsafe.Pointer, error) {
		pointer, err := verb("ibv_create_comp_channel").create(c.address())
		if err == nil {
			if err = ch.open((*cChannelHead)(pointer).fd); err != nil {
				err = errors.Join(err, verb("ibv_destroy_comp_channel").do(uintptr(pointer)))
			}
		}
		return pointer, err
	}, &c.node))
}

const getCQEvent verb = "ibv_get_cq_event"

// Close frees the channel and the completion queues that use it. Waiters return ErrClosed.
func (ch *CompletionChannel) Close() error { return ch.node.close() }

// Descriptor is readable while Next has a notification to give. It is non-blocking, and stays the
// channel's: poll it, but neither read nor close it.
func (ch *CompletionChannel) Descriptor() int { return ch.fd }

// Next takes one notification and returns its queue, or nil if none is pending. It does not allocate.
func (ch *CompletionChannel) Next() (*CompletionQueue, error) {
	ch.use.Lock()
	defer ch.use.Unlock()
	for !ch.node.closed.Load() {
		fired := addressOf(ch.fired[:])
		result, code := ch.get.Call3(ch.address(), fired, fired+unsafe.Sizeof(fired))
		switch {
		case result.Int() == 0:
			// Until the acknowledgement, the queue cannot be destroyed.
			owner, _ := ch.context.owners.Load(ch.fired[0])
			_, _ = ch.acknowledge.Call3(ch.fired[0], 1, 0)
			return owner.(*CompletionQueue), nil
		case code == syscall.EAGAIN:
			return nil, nil
		case code != syscall.EINTR:
			return nil, getCQEvent.failure(code)
		}
	}
	return nil, ErrClosed
}

// Wait is like Next, but parks the goroutine, holding no thread, until there is a notification or
// ctx ends.
func (ch *CompletionChannel) Wait(ctx context.Context) (cq *CompletionQueue, err error) {
	err = ch.wait(ctx, func() (done bool, err error) {
		cq, err = ch.Next()
		return cq != nil, err
	})
	return cq, err
}
