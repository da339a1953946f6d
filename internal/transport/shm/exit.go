package shm

import "sync/atomic"

// Salvage delivers all that a member which has exited left in the inbox. The Sink may call it while
// handling a message from the member current; otherwise that is -1.
func (t *Transport) Salvage(member, current int) {
	lane := member % maxLanes
	if current >= 0 && current%maxLanes == lane {
		return // what came before the current message has been delivered
	}
	for r, end := &t.inbox[lane], t.inbox[lane].head+cellCount; int32(end-r.head) > 0; t.drain(r) {
		if _, ready := r.next(); !ready {
			return
		}
	}
}

// Mark returns a function that reports whether a member has handled all that it has been sent so far.
func (t *Transport) Mark(member int) (handled func() bool) {
	l := t.neighbours[member].lane
	tail := atomic.LoadUint32(&l.tail)
	return func() bool { return int32(tail-uint32(atomic.LoadUint64(&l.consumed))) <= 0 }
}
