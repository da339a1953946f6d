package core

// copies are transfers in the order in which they began to copy. There may be as many as the program
// has requests, and any may end early.
type copies struct{ sends, receives copyList }

func (c *copies) any() bool { return c.sends.first != nil || c.receives.first != nil }

func (c *copies) of(op *Op) *copyList {
	if op.sending {
		return &c.sends
	}
	return &c.receives
}

// copyList is linked through nearCopy.
type copyList struct{ first, last *Op }

func (l *copyList) push(op *Op) {
	l.link(l.last, op)
	l.link(op, nil)
}

func (l *copyList) remove(op *Op) {
	r := op.rendezvous
	l.link(r.previous, r.next)
	r.previous, r.next = nil, nil
}

// link makes two transfers adjacent, where nil is an end of the list.
func (l *copyList) link(previous, next *Op) {
	if previous == nil {
		l.first = next
	} else {
		previous.rendezvous.next = next
	}
	if next == nil {
		l.last = previous
	} else {
		next.rendezvous.previous = previous
	}
}
