package ud

import (
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/weft-hpc/weft/internal/fabric"
	"github.com/weft-hpc/weft/verbs"
)

// maxInline covers the headers and a short payload. Beyond it the device reads memory faster than
// the processor pushes it.
const maxInline = 188

// queue is a UD queue pair with its buffers. The first failure of the device is kept in err, and
// from then on the queue loses whatever it is given.
type queue struct {
	size     size
	qkey     uint32
	inline   int
	pair     *verbs.QueuePair
	region   *verbs.MemoryRegion // the send slots, then the receive slots
	channel  *verbs.CompletionChannel
	sent     *verbs.CompletionQueue // polled only when slots run out
	received *verbs.CompletionQueue
	owned    []io.Closer
	err      error

	// Sends are numbered, and take the slots in turn.
	batch                        []verbs.SendRequest
	posted, signalled, completed uint64
	doorbells                    uint64
	signalAll                    bool
	reaped                       [batchSize]verbs.Completion
	retiring                     []retirement // oldest first

	arrivals [batchSize]verbs.Completion
	early    int // arrivals that arm found, for take
	spent    []verbs.ReceiveRequest
}

// retirement is an address handle to close once so many sends have completed.
type retirement struct {
	handle *verbs.AddressHandle
	after  uint64
}

func openQueue(port *fabric.Port, size size, qkey uint32) (*queue, error) {
	q := &queue{
		size: size, qkey: qkey,
		batch: make([]verbs.SendRequest, 0, batchSize),
		spent: make([]verbs.ReceiveRequest, 0, 2*batchSize),
	}
	if err := q.create(port); err != nil {
		return nil, errors.Join(err, q.close())
	}
	return q, nil
}

func (q *queue) create(port *fabric.Port) (err error) {
	if q.region, err = port.PD.Allocate(q.size.registered(), verbs.LocalWrite); err != nil {
		return err
	}
	q.owned = append(q.owned, q.region)
	if q.channel, err = port.Context.NewCompletionChannel(); err != nil {
		return err
	}
	q.owned = append(q.owned, q.channel)
	if q.received, err = port.Context.NewCompletionQueue(q.size.receives, q.channel); err != nil {
		return err
	}
	if q.sent, err = port.Context.NewCompletionQueue(q.size.sends, nil); err != nil {
		return err
	}
	q.owned = append(q.owned, q.sent)
	q.pair, err = port.PD.NewUD(verbs.QueuePairConfig{
		Capacity: verbs.Capacity{SendDepth: q.size.sends, ReceiveDepth: q.size.receives, Inline: maxInline},
		Send:     q.sent, Receive: q.received, Port: port.Number, QKey: q.qkey,
	})
	if err != nil {
		return err
	}
	q.inline = min(q.pair.Capacity().Inline, maxInline)
	for slot := range q.size.receives {
		q.recycle([]verbs.Completion{{ID: uint64(slot)}})
	}
	q.repost()
	return q.err
}

// close frees the memory and handles last, when the device has finished with it.
func (q *queue) close() (err error) {
	for _, object := range slices.Backward(q.owned) {
		err = errors.Join(err, object.Close())
	}
	for _, r := range q.retiring {
		err = errors.Join(err, r.handle.Close())
	}
	return err
}

func (q *queue) check(err error) {
	if err != nil && q.err == nil {
		q.err = fmt.Errorf("this process's UD queue pair has failed: %w", err)
	}
}

// send adds a datagram to the batch, unless every slot is still the device's.
func (q *queue) send(to *verbs.AddressHandle, queuePair uint32, parts ...[]byte) bool {
	depth := uint64(q.size.sends)
	number := q.posted + uint64(len(q.batch))
	if number-q.completed == depth {
		q.post()
		q.reap()
	}
	if q.err != nil {
		return true
	}
	if number-q.completed == depth {
		return false
	}
	slot := q.region.Buffer(int(number%depth)*q.size.mtu, q.size.mtu)
	length := 0
	for _, part := range parts {
		length += copy(slot.Data[length:], part)
	}
	slot.Data = slot.Data[:length]

	var flags verbs.SendFlags
	if length <= q.inline {
		flags = verbs.Inline
	}
	if q.signalAll || number+1-q.signalled >= depth/4 {
		flags, q.signalled = flags|verbs.Signaled, number+1
	}
	q.batch = append(q.batch, verbs.SendRequest{
		ID: number + 1, Flags: flags, Buffer: slot,
		To: verbs.Destination{Handle: to, QueuePair: queuePair, QKey: q.qkey},
	})
	if len(q.batch) == batchSize {
		q.post()
	}
	return true
}

// post hands the batch to the device.
func (q *queue) post() {
	if len(q.batch) == 0 {
		return
	}
	n, err := q.pair.PostSend(q.batch...)
	q.check(err)
	q.posted += uint64(n)
	q.doorbells++
	q.batch = q.batch[:0]
}

func (q *queue) reap() {
	n, err := q.sent.Poll(q.reaped[:])
	q.check(err)
	for i := range q.reaped[:n] {
		q.check(q.reaped[i].Err())
		q.completed = q.reaped[i].ID
	}
	for ; len(q.retiring) > 0 && q.retiring[0].after <= q.completed; q.retiring = q.retiring[1:] {
		q.check(q.retiring[0].handle.Close())
	}
}

// retire closes a handle as soon as no send can still need it.
func (q *queue) retire(handle *verbs.AddressHandle) {
	q.post()
	q.retiring = append(q.retiring, retirement{handle, q.posted})
	q.reap()
}

// idle reports whether the device has finished the last signalled send.
func (q *queue) idle() bool {
	q.reap()
	return q.err != nil || q.completed == q.signalled
}

// take returns the next arrivals, which are the caller's until recycle. A short batch is the last.
func (q *queue) take() []verbs.Completion {
	n, err := q.received.Poll(q.arrivals[q.early:])
	q.check(err)
	n, q.early = n+q.early, 0
	return q.arrivals[:n]
}

// datagram returns what c received, or nil if it failed.
func (q *queue) datagram(c *verbs.Completion) []byte {
	if c.Status != verbs.Success {
		q.check(c.Err())
		return nil
	}
	return q.receiveSlot(c.ID).Data[verbs.GRHSize:c.Length]
}

func (q *queue) receiveSlot(id uint64) verbs.Buffer {
	return q.region.Buffer(q.size.sends*q.size.mtu+int(id)*q.size.receiveSlot(), q.size.receiveSlot())
}

// recycle returns slots to the device, several at a time.
func (q *queue) recycle(arrivals []verbs.Completion) {
	for i := range arrivals {
		id := arrivals[i].ID
		q.spent = append(q.spent, verbs.ReceiveRequest{ID: id, Buffer: q.receiveSlot(id)})
	}
	if len(q.spent) >= min(batchSize, q.size.receives)/2 {
		q.repost()
	}
}

func (q *queue) repost() {
	if q.err == nil {
		_, err := q.pair.PostReceive(q.spent...)
		q.check(err)
	}
	q.spent = q.spent[:0]
}

// arm asks for the next arrival to make the channel readable, and reports whether one is here already.
func (q *queue) arm() bool {
	for {
		fired, err := q.channel.Next()
		if q.check(err); fired == nil {
			break
		}
	}
	q.check(q.received.Notify(false))
	q.early = len(q.take())
	return q.early > 0
}
