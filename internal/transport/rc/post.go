package rc

import (
	"github.com/weft-hpc/weft/verbs"
)

// outbox is what all send queues share.
type outbox struct {
	sendMemory *verbs.MemoryRegion
	free       [][]byte // its unused buffers

	// The requests that await a doorbell are all for one connection. An inline frame is built in the
	// stage of its place in the batch.
	batched *connection
	batch   []verbs.SendRequest
	stages  [maxBatch][maxInline]byte
	awaited bool // someone waits for the batch's completion

	outstanding int // requests not yet retired
	fragments   int // those of them that carry messages
	unsignalled int // those that no signalled request follows
}

// sendQueue follows a queue pair's requests. They are numbered, and a request's ID is its number
// plus one: the count that its completion retires.
type sendQueue struct {
	posted, signalled, retired uint64
	expected                   uint64 // what retired should have reached by the next round of probes
	records                    [maxSendDepth]record
	inFlight                   int // bytes of one-sided operations
}

// record is what to do when a request is retired.
type record struct {
	purpose   purpose
	buffer    []byte     // a send buffer to free, or nil
	operation *operation // of which the request is a piece
	local     []byte     // the piece
}

type purpose uint8

const (
	forControl purpose = iota
	forFragment
	forOperation
	forLaneCheck
	forGoodbye
)

func (t *Transport) openOutbox() (err error) {
	if t.sendMemory, err = t.domain.Allocate(t.sizes.sendBuffers*bufferSize, verbs.LocalWrite); err != nil {
		return err
	}
	for i := range t.sizes.sendBuffers {
		t.free = append(t.free, t.sendMemory.Buffer(i*bufferSize, bufferSize).Data)
	}
	t.batch = make([]verbs.SendRequest, 0, maxBatch)
	return nil
}

// room reports whether c may have another request.
func (t *Transport) room(c *connection) bool {
	return int(c.posted-c.retired) < t.sizes.sendDepth && t.outstanding < t.sizes.requests
}

// request adds a blank request for c, which has room, to the batch.
func (t *Transport) request(c *connection, purpose purpose) (*verbs.SendRequest, *record) {
	if t.batched != c || len(t.batch) == maxBatch {
		t.Flush()
		t.batched = c
	}
	r := &c.records[c.posted%maxSendDepth]
	r.purpose = purpose
	c.posted++
	t.outstanding++
	t.unsignalled++
	t.batch = append(t.batch, verbs.SendRequest{ID: c.posted})
	return &t.batch[len(t.batch)-1], r
}

// borrow takes a free send buffer until r is retired.
func (t *Transport) borrow(r *record, length int) verbs.Buffer {
	last := len(t.free) - 1
	r.buffer, t.free = t.free[last], t.free[:last]
	return verbs.Buffer{Data: r.buffer[:length], Region: t.sendMemory}
}

func (t *Transport) copy(dst, src []byte) { t.stats.CopiedBytes += uint64(copy(dst, src)) }

// Flush implements transport.Transport.
func (t *Transport) Flush() {
	c := t.batched
	if c == nil {
		return
	}
	// Unsignalled requests keep their resources until a later one completes, which may be never. So
	// they get only a fraction of what a connection has, and of what all share.
	if t.awaited || int(c.posted-c.signalled) >= t.sizes.sendDepth/4 || t.unsignalled >= min(t.sizes.sendBuffers, t.sizes.requests)/2 {
		t.batch[len(t.batch)-1].Flags |= verbs.Signaled
		t.signalledTo(c, c.posted)
	}
	n, err := c.pair.PostSend(t.batch...)
	t.stats.WorkRequests += uint64(n)
	t.stats.Doorbells++
	clear(t.batch)
	t.batch, t.batched, t.awaited = t.batch[:0], nil, false
	if err != nil {
		t.broke(c, err)
	}
}

func (t *Transport) signalledTo(c *connection, count uint64) {
	t.unsignalled -= int(count - c.signalled)
	c.signalled = count
}

// retire ends c's requests up to count, with err. It calls nothing outside the transport.
func (t *Transport) retire(c *connection, count uint64, err error) {
	for ; c.retired < count; c.retired++ {
		r := &c.records[c.retired%maxSendDepth]
		switch r.purpose {
		case forFragment:
			t.fragments--
		case forOperation:
			t.retirePiece(c, r, err)
		case forLaneCheck:
			t.laneChecked(c)
		case forGoodbye:
			c.goodbyeDelivered = true
		}
		if r.buffer != nil {
			t.free = append(t.free, r.buffer)
		}
		*r = record{}
		t.outstanding--
	}
}

// Drained implements transport.Transport.
func (t *Transport) Drained() bool {
	if t.fragments == 0 {
		return true
	}
	t.Flush()
	if t.unsignalled > 0 {
		t.probe(func(c *connection) bool { return c.signalled < c.posted })
		t.Flush()
	}
	return false
}
