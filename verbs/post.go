package verbs

import (
	"fmt"
	"math"
	"math/bits"
	"runtime"
	"slices"
	"unsafe"

	"github.com/weft-hpc/weft/csrc"
)

// gather builds the scatter-gather lists of one batch. Like the requests, they are linked by
// address, which is sound because they live on the heap, and that does not move.
type gather struct {
	domain  *ProtectionDomain
	most    int // buffers in one request
	entries []cSGE
	inline  *byte // storing a buffer here makes the compiler keep it off the stack
}

// reset makes room for a batch, so that no list moves while it is being built.
func (g *gather) reset(requests int) { g.entries = slices.Grow(g.entries[:0], requests*g.most) }

// list encodes one request's buffers and returns where they are, their number and their length.
func (g *gather) list(first *Buffer, more []Buffer, inline bool) (list uintptr, count int32, length int, err error) {
	start := len(g.entries)
	for i, b := 0, first; ; i, b = i+1, &more[i] {
		if len(b.Data) > 0 {
			entry := cSGE{address: addressOf(b.Data), length: uint32(len(b.Data))}
			switch r := b.Region; {
			case int(count) == g.most:
				return 0, 0, 0, invalid("more than the queue's %d buffers", g.most)
			case inline:
				g.inline = &b.Data[0]
			case r == nil || r.domain != g.domain || !r.Contains(b.Data):
				return 0, 0, 0, invalid("a buffer does not lie in a Region of the queue's protection domain")
			case r.closed.Load():
				return 0, 0, 0, ErrClosed
			default:
				entry.key = r.localKey
			}
			g.entries = append(g.entries, entry)
			count++
			length += len(b.Data)
		}
		if i == len(more) {
			return addressOf(g.entries) + uintptr(start)*unsafe.Sizeof(cSGE{}), count, length, nil
		}
	}
}

// submit posts a chain, which is not empty, and returns how many requests the queue took.
func submit[T any](call verb, post csrc.Func, queue *node, chain []T) (int, error) {
	refused, code := post.Post(queue.pointer(), unsafe.Pointer(&chain[0]))
	if code != 0 {
		return int(min(refused/unsafe.Sizeof(chain[0]), uintptr(len(chain)))), call.failure(code)
	}
	return len(chain), nil
}

type sendQueue struct {
	gather
	chain []cSendWR
}

// PostSend starts a batch of requests, in order, with one doorbell, and returns how many the queue
// took. If one is invalid it takes none. It keeps no reference to the requests, but their buffers
// belong to the device until they complete, unless they are Inline.
func (qp *QueuePair) PostSend(batch ...SendRequest) (int, error) {
	q := &qp.sends
	qp.use.Lock()
	defer qp.use.Unlock()
	switch {
	case qp.closed.Load():
		return 0, ErrClosed
	case !qp.canSend:
		return 0, invalid("the queue pair is not connected")
	case len(batch) == 0:
		return 0, nil
	}
	if qp.datagram {
		q.domain.handles.RLock()
		defer q.domain.handles.RUnlock()
	}
	q.reset(len(batch))
	q.chain = slices.Grow(q.chain[:0], len(batch))[:len(batch)]
	for i := range batch {
		if err := qp.encodeSend(&q.chain[i], &batch[i]); err != nil {
			return 0, fmt.Errorf("send request %d: %w", i, err)
		}
		q.chain[i].next = addressOf(q.chain[i:]) + unsafe.Sizeof(cSendWR{})
	}
	q.chain[len(batch)-1].next = 0
	n, err := submit("ibv_post_send", qp.context.verbs.postSend, &qp.node, q.chain)
	runtime.KeepAlive(batch)
	q.inline = nil
	return n, err
}

func (qp *QueuePair) encodeSend(w *cSendWR, r *SendRequest) (err error) {
	inline := r.Flags&Inline != 0
	var length int
	if w.buffers, w.count, length, err = qp.sends.list(&r.Buffer, r.More, inline); err != nil {
		return err
	}
	switch {
	case r.Op > CompareSwap || qp.datagram && r.Op > SendImmediate:
		return invalid("this type of queue pair has no operation %d", r.Op)
	case inline && r.Op >= Read:
		return invalid("a read or an atomic cannot be inline")
	case inline && length > qp.capacity.Inline:
		return invalid("%d bytes inline: the queue pair takes %d", length, qp.capacity.Inline)
	case length > qp.link.MaxMessage:
		return invalid("a message of %d bytes: the port takes %d", length, qp.link.MaxMessage)
	}
	w.id, w.opcode, w.flags, w.immediate = r.ID, opcodes[r.Op], uint32(r.Flags), bits.ReverseBytes32(r.Immediate)
	switch {
	case qp.datagram:
		h := r.To.Handle
		switch {
		case h == nil || h.domain != qp.sends.domain:
			return invalid("a datagram needs an address handle of the queue pair's protection domain")
		case h.closed.Load():
			return ErrClosed
		case length > qp.link.MTU:
			return invalid("a datagram of %d bytes: the port's MTU is %d", length, qp.link.MTU)
		}
		w.target[0], w.target[1] = uint64(h.address()), uint64(r.To.QueuePair)|uint64(r.To.QKey)<<32
	case r.Op >= FetchAdd:
		if length != 8 || w.count != 1 || r.Remote.Address%8 != 0 {
			return invalid("an atomic needs one buffer of 8 bytes, and a remote address that is a multiple of 8")
		}
		w.target = [4]uint64{r.Remote.Address, r.Operand, r.Swap, uint64(r.Remote.Key)}
	default:
		w.target[0], w.target[1] = r.Remote.Address, uint64(r.Remote.Key)
	}
	return nil
}

type receiveQueue struct {
	gather
	call  verb
	post  csrc.Func
	chain []cReceiveWR
}

// PostReceive queues a batch of receives, in order, and returns how many the queue took. If one is
// invalid it takes none. Their buffers belong to the device until they complete. A datagram's
// buffers need GRHSize bytes more than its data.
func (qp *QueuePair) PostReceive(batch ...ReceiveRequest) (int, error) {
	if qp.shared {
		return 0, invalid("the queue pair takes its receives from a shared queue: post them there")
	}
	return qp.receives.postTo(&qp.node, batch)
}

func (q *receiveQueue) postTo(queue *node, batch []ReceiveRequest) (int, error) {
	queue.use.Lock()
	defer queue.use.Unlock()
	if queue.closed.Load() {
		return 0, ErrClosed
	} else if len(batch) == 0 {
		return 0, nil
	}
	q.reset(len(batch))
	q.chain = slices.Grow(q.chain[:0], len(batch))[:len(batch)]
	for i := range batch {
		list, count, length, err := q.list(&batch[i].Buffer, batch[i].More, false)
		if length > math.MaxInt32 {
			err = invalid("%d bytes: a receive takes less than 2 GiB", length)
		}
		if err != nil {
			return 0, fmt.Errorf("receive request %d: %w", i, err)
		}
		q.chain[i] = cReceiveWR{batch[i].ID, addressOf(q.chain[i:]) + unsafe.Sizeof(cReceiveWR{}), list, count}
	}
	q.chain[len(batch)-1].next = 0
	return submit(q.call, q.post, queue, q.chain)
}
