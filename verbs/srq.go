package verbs

import "unsafe"

// SharedReceiveQueue holds receives for any number of queue pairs.
type SharedReceiveQueue struct {
	node
	receives receiveQueue
	depth    int
}

// NewSharedReceiveQueue creates a queue for depth receives of up to so many buffers each.
func (pd *ProtectionDomain) NewSharedReceiveQueue(depth, buffers int) (*SharedReceiveQueue, error) {
	limits := &pd.context.attributes
	if depth < 1 || depth > limits.MaxSharedDepth || buffers < 1 || buffers > limits.MaxSharedBuffers {
		return nil, invalid("a shared receive queue of %d requests with %d buffers: the device takes 1 to %d, with 1 to %d",
			depth, buffers, limits.MaxSharedDepth, limits.MaxSharedBuffers)
	}
	q := new(SharedReceiveQueue)
	init := &cSRQInitAttr{attr: cSRQAttr{depth: uint32(depth), buffers: uint32(buffers)}}
	err := q.make(q, "ibv_destroy_srq", func() (unsafe.Pointer, error) {
		return verb("ibv_create_srq").create(pd.address(), uintptr(unsafe.Pointer(init)))
	}, &pd.node)
	q.depth = int(init.attr.depth)
	q.receives = receiveQueue{gather: gather{domain: pd, most: buffers}, call: "ibv_post_srq_recv", post: pd.context.verbs.postSRQ}
	return made(q, err)
}

// Close frees the queue and the queue pairs that use it.
func (q *SharedReceiveQueue) Close() error { return q.close() }

// Depth is how many receives the device granted.
func (q *SharedReceiveQueue) Depth() int { return q.depth }

// PostReceive is like [QueuePair.PostReceive].
func (q *SharedReceiveQueue) PostReceive(batch ...ReceiveRequest) (int, error) {
	return q.receives.postTo(&q.node, batch)
}

// SetLimit asks for one EventSharedQueueLimit when fewer than limit receives remain posted.
func (q *SharedReceiveQueue) SetLimit(limit int) error {
	if limit < 0 || limit > q.depth {
		return invalid("a limit of %d on a shared receive queue of %d", limit, q.depth)
	}
	return q.with(func() error {
		return verb("ibv_modify_srq").do(q.address(), uintptr(unsafe.Pointer(&cSRQAttr{limit: uint32(limit)})), setSRQLimit)
	})
}
