package core

// tombs remember the communicators that this rank closed last. While it is making another, only they
// tell a message that is late from one that is early.
type tombs struct {
	ring  [256]tomb
	count int
}

type tomb struct {
	context uint64
	verdict *verdict // of its last Shrink, which some rank may yet ask for
}

func (t *tombs) add(c *Comm) {
	t.ring[t.count%len(t.ring)] = tomb{c.context, c.shrinking.verdict}
	t.count++
}

func (t *tombs) find(context uint64) *tomb {
	for i := range min(t.count, len(t.ring)) {
		if t.ring[i].context == context {
			return &t.ring[i]
		}
	}
	return nil
}

func (t *tombs) verdict(context uint64) *verdict {
	if found := t.find(context); found != nil {
		return found.verdict
	}
	return nil
}
