package offload

import (
	"context"
	"fmt"

	"github.com/weft-hpc/weft/offload/internal/card"
)

// Task is one step of a list. It is a value, and may be posted again.
type Task struct {
	queue                  *Queue
	op                     card.Op
	signaled, inline, last bool

	region *Region
	data   []byte

	target *Side
	count  uint64
}

// Send sends data, which lies in region, into the peer's next Receive. The card reads it at any time
// from the task's release to its completion, or a later one of that side. Empty data needs no region.
func Send(q *Queue, region *Region, data []byte) Task {
	return Task{queue: q, op: card.Send, region: region, data: data}
}

// SendInline sends up to MaxInline bytes as they are when the task is posted.
func SendInline(q *Queue, data []byte) Task {
	return Task{queue: q, op: card.Send, inline: true, data: data}
}

// Receive takes the next message into data, which lies in region and belongs to the card until the
// completion. A shorter message is fine. A longer one fails both ends. Empty data needs no region.
func Receive(q *Queue, region *Region, data []byte) Task {
	return Task{queue: q, op: card.Receive, signaled: true, region: region, data: data}
}

// Wait holds up master's later tasks until side has had count completions.
func Wait(master *Queue, side *Side, count uint64) Task {
	return Task{queue: master, op: card.Wait, target: side, count: count}
}

// Enable releases the first count tasks of a managed side when master reaches it. They must be
// posted before it is. A count of zero means all that are posted by then.
func Enable(master *Queue, side *Side, count uint64) Task {
	return Task{queue: master, op: card.Enable, target: side, count: count}
}

// Signaled makes the task give a completion. A send side gets its room back only through
// completions, so signal at least one task in every SendDepth.
func (t Task) Signaled() Task {
	t.signaled = true
	return t
}

// Last makes the counts of later tasks relative to this one. Each side has a base for the Waits that
// name it and one for the Enables, to which their counts are added. Last advances the base by the
// largest count since it last moved. A list that ends with Last can so be posted again and again.
// Without it, counts run from the queue's creation.
func (t Task) Last() Task {
	t.last = true
	return t
}

// base is what relative counts are added to.
type base struct{ at, furthest uint64 }

func (b *base) record(count uint64, last bool) {
	b.furthest = max(b.furthest, count)
	if last {
		b.at = b.furthest
	}
}

// Post gives the card a list, in order, and returns how many tasks it took. It waits for nothing but
// room, so a list may be longer than its queues, provided that no task needs one that is a queue's
// depth or more further on. On an error, the tasks already taken still run.
func (d *Device) Post(ctx context.Context, list ...Task) (int, error) {
	taken, err := d.offer(list, nil)
	if taken == len(list) || err != nil {
		return taken, err
	}
	wake := make(chan struct{}, 1)
	for {
		n, err := d.offer(list[taken:], wake)
		if taken += n; taken == len(list) || err != nil {
			return taken, err
		}
		select {
		case <-wake:
		case <-ctx.Done():
			list[taken].side().unwatch(wake)
			return taken, context.Cause(ctx)
		}
	}
}

func (t *Task) side() *Side { return &t.queue.sides[t.op.Side()] }

// offer posts as much of list as there is room for. If that is not all, wake hears of more room.
func (d *Device) offer(list []Task, wake chan<- struct{}) (int, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	defer d.flush()
	for i := range list {
		t := &list[i]
		if err := d.translate(t); err != nil {
			return i, fmt.Errorf("task %d: %w", i, err)
		}
		s := t.side()
		if s.full() {
			// A failure is for Poll to report: a failed side flushes its tasks and so makes room.
			if _ = s.poll(); s.full() {
				if s.signaled <= s.progress.Retired && s.progress.Err == nil {
					return i, invalid("task %d: its queue is full of unsignalled tasks; signal one in every %d", i, s.depth)
				}
				s.watch(wake)
				return i, nil
			}
		}
		d.post(t, s)
	}
	return len(list), nil
}

func (s *Side) full() bool { return s.posted-s.progress.Retired >= s.depth }

// translate checks t and describes it in d.work.
func (d *Device) translate(t *Task) error {
	d.work = card.Work{Op: t.op, Signaled: t.signaled, Inline: t.inline, Data: t.data}
	switch q := t.queue; {
	case q == nil || q.device != d:
		return invalid("it has no queue of this device")
	case q.closed:
		return ErrClosed
	case !q.connected && t.op != card.Receive:
		return invalid("its queue is not connected")
	case t.op == card.Wait || t.op == card.Enable:
		return d.translateControl(t)
	case t.inline && len(t.data) > MaxInline:
		return invalid("%d bytes are over the inline limit of %d", len(t.data), MaxInline)
	case len(t.data) > MaxMessage:
		return invalid("%d bytes are over the limit of %d; cut the message", len(t.data), MaxMessage)
	case t.inline || len(t.data) == 0:
		return nil
	case t.region == nil || t.region.device != d || !t.region.contains(t.data):
		return invalid("its data is not within a region of this device")
	case t.region.card == nil:
		return ErrClosed
	}
	d.work.Region = t.region.card
	return nil
}

// translateControl makes a count absolute. A card compares only the low bits of counts, so it is
// never given one that is known to be past.
func (d *Device) translateControl(t *Task) error {
	target := t.target
	switch {
	case !t.queue.master:
		return invalid("only a master queue can wait or enable")
	case target == nil || target.queue.device != d:
		return invalid("it names no side of this device")
	case target.queue.closed:
		return ErrClosed
	}
	d.work.Target, d.work.Side = target.queue.card, target.which
	if t.op == card.Wait {
		count := target.waits.at + t.count
		if count < t.count || count > target.progress.Entries+MaxAhead {
			return invalid("it waits for more than %d further completions", MaxAhead)
		}
		if count > target.progress.Entries {
			d.work.Count = count
		}
		return nil
	}
	switch {
	case !target.managed:
		return invalid("it enables a side that is not managed")
	case t.count > target.posted-target.enables.at:
		return invalid("it enables %d tasks, but %d are posted", t.count, target.posted-target.enables.at)
	}
	d.work.Count = max(t.enabled(), target.progress.Retired)
	return nil
}

func (t *Task) enabled() uint64 {
	if t.count == 0 {
		return t.target.posted
	}
	return t.target.enables.at + t.count
}

// post appends the work that translate made of t.
func (d *Device) post(t *Task, s *Side) {
	switch t.op {
	case card.Wait:
		t.target.waits.record(t.target.waits.at+t.count, t.last)
	case card.Enable:
		t.target.enables.record(t.enabled(), t.last)
	case card.Send, card.Receive:
	}
	t.queue.card.Post(&d.work)
	if s.posted++; t.signaled {
		s.signaled = s.posted
	}
	if !s.dirty {
		s.dirty = true
		d.dirty[s.which] = append(d.dirty[s.which], s)
	}
}

// flush rings the doorbells: receives first, since a send may invite a message.
func (d *Device) flush() {
	d.work = card.Work{}
	for _, which := range [...]card.Side{card.Receives, card.Sends} {
		for _, s := range d.dirty[which] {
			s.dirty = false
			s.queue.card.Flush(which)
		}
		clear(d.dirty[which])
		d.dirty[which] = d.dirty[which][:0]
	}
}
