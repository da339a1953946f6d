package core

// cork batches a burst of non-blocking sends over the network. The first to each peer goes at once.
// The rest go at the next poll, and share a request so that waiting for one brings that about.
type cork struct {
	unflushed bool
	corked    *Op
}

// Flush starts what the network has been holding back. The caller holds the lock.
func (e *Engine) Flush() {
	if !e.unflushed {
		return
	}
	e.unflushed = false
	e.Network.Flush()
	if op := e.corked; op != nil {
		e.corked = nil
		op.End(nil)
	}
}

// FlushRDMA is Flush after calls on the network's RDMA. The caller holds the lock.
func (e *Engine) FlushRDMA() {
	e.unflushed = true
	e.Flush()
}

// flushSoon follows a non-blocking send to p that the network has taken.
func (e *Engine) flushSoon(p *peer) Request {
	if p.flushedAt != e.polls+1 || e.attentive {
		p.flushedAt = e.polls + 1
		e.Flush()
		return Request{}
	}
	if e.corked == nil {
		e.corked = e.NewOp()
	}
	return e.corked.Request()
}
