// Package match pairs messages with receives, oldest first, in constant time however many wait.
//
// Most matches are near the head of a queue, where a scan beats any hash table. So a queue is a
// list, and indexes its entries only once a search has to look past the first few.
package match

import "iter"

// Any matches every source or tag.
const Any = -1

// Key is a source and a tag.
type Key uint64

const (
	anyTag    Key = 1<<32 - 1
	anySource Key = anyTag << 32
)

// NewKey packs a source and a tag, each Any or between 0 and MaxInt32.
func NewKey(source, tag int) Key { return Key(uint32(source))<<32 | Key(uint32(tag)) }

// Source returns the key's source.
func (k Key) Source() int { return int(int32(k >> 32)) }

// Tag returns the key's tag.
func (k Key) Tag() int { return int(int32(k)) }

// Matches reports whether two keys agree wherever neither is Any.
func (k Key) Matches(other Key) bool { return (k^other)&^(k.wild()|other.wild()) == 0 }

func (k Key) wild() Key { return Key(int64(k)>>63)&anySource | Key(uint32(int32(k)>>31)) }

// An entry is in the list of all entries and, once indexed, in one list for each shape of search.
const (
	exact = iota
	bySource
	byTag
	shapes
	everything = shapes
)

var masks = [shapes]Key{exact: 0, bySource: anyTag, byTag: anySource}

// scanLimit is how many entries a search tries before it turns to an index.
const scanLimit = 8

// Entry is a place in a queue. Its owner embeds it, so that queueing does not allocate.
type Entry[T any] struct {
	Value T
	Key   Key
	order uint64 // zero while not queued
	links [shapes + 1]struct{ previous, next *Entry[T] }
}

// Queued reports whether the entry is in a queue.
func (e *Entry[T]) Queued() bool { return e.order != 0 }

type list[T any] struct{ first, last *Entry[T] }

func (l *list[T]) append(e *Entry[T], shape int) {
	e.links[shape].previous = l.last
	if l.last == nil {
		l.first = e
	} else {
		l.last.links[shape].next = e
	}
	l.last = e
}

func (l *list[T]) remove(e *Entry[T], shape int) {
	link := &e.links[shape]
	if link.previous == nil {
		l.first = link.next
	} else {
		link.previous.links[shape].next = link.next
	}
	if link.next == nil {
		l.last = link.previous
	} else {
		link.next.links[shape].previous = link.previous
	}
	link.previous, link.next = nil, nil
}

// Queue holds either messages, whose keys have no wildcard, or receives, whose keys may. The zero
// Queue is empty.
type Queue[T any] struct {
	all     list[T]
	pushed  uint64
	indexes *[shapes]index[T]
}

// index holds every entry whose order is at most upTo.
type index[T any] struct {
	lists map[Key]list[T]
	upTo  uint64
}

// Empty reports whether nothing is queued.
func (q *Queue[T]) Empty() bool { return q.all.first == nil }

// Push queues e as the newest entry.
func (q *Queue[T]) Push(e *Entry[T]) {
	q.pushed++
	e.order = q.pushed
	q.all.append(e, everything)
}

// Remove takes e out of the queue.
func (q *Queue[T]) Remove(e *Entry[T]) {
	q.all.remove(e, everything)
	if q.indexes != nil {
		q.unindex(e)
	}
	e.order = 0
}

func (q *Queue[T]) unindex(e *Entry[T]) {
	for shape := range q.indexes {
		x := &q.indexes[shape]
		if e.order > x.upTo {
			continue
		}
		key := e.Key | masks[shape]
		l := x.lists[key]
		if l.remove(e, shape); l.first == nil {
			delete(x.lists, key)
		} else {
			x.lists[key] = l
		}
	}
}

// All yields the entries, oldest first. The loop may remove the entry that it was given.
func (q *Queue[T]) All() iter.Seq[*Entry[T]] {
	return func(yield func(*Entry[T]) bool) {
		for e := q.all.first; e != nil; {
			next := e.links[everything].next
			if !yield(e) {
				return
			}
			e = next
		}
	}
}

// Message returns the oldest of a queue's messages that a receive matches, or nil.
func (q *Queue[T]) Message(receive Key) *Entry[T] {
	if e, conclusive := q.scan(receive); conclusive {
		return e
	}
	shape := exact
	switch receive.wild() {
	case anyTag:
		shape = bySource
	case anySource:
		shape = byTag
	}
	return q.index(shape)[receive].first
}

// Receive returns the oldest of a queue's receives that a message matches, or nil.
func (q *Queue[T]) Receive(message Key) *Entry[T] {
	oldest, conclusive := q.scan(message)
	if conclusive {
		return oldest
	}
	lists := q.index(exact)
	for _, mask := range [...]Key{0, anyTag, anySource, anyTag | anySource} {
		if e := lists[message|mask].first; e != nil && (oldest == nil || e.order < oldest.order) {
			oldest = e
		}
	}
	return oldest
}

func (q *Queue[T]) scan(key Key) (found *Entry[T], conclusive bool) {
	e := q.all.first
	for range scanLimit {
		if e == nil || e.Key.Matches(key) {
			return e, true
		}
		e = e.links[everything].next
	}
	return nil, e == nil
}

// index brings one index up to date and returns it.
func (q *Queue[T]) index(shape int) map[Key]list[T] {
	if q.indexes == nil {
		q.indexes = new([shapes]index[T])
	}
	x := &q.indexes[shape]
	if x.lists == nil {
		x.lists = map[Key]list[T]{}
	}
	var fresh *Entry[T]
	for e := q.all.last; e != nil && e.order > x.upTo; e = e.links[everything].previous {
		fresh = e
	}
	for e := fresh; e != nil; e = e.links[everything].next {
		key := e.Key | masks[shape]
		l := x.lists[key]
		l.append(e, shape)
		x.lists[key] = l
	}
	x.upTo = q.pushed
	return x.lists
}
