// Package board runs the collectives of a communicator whose ranks share a host, with no messages.
//
// Each rank announces each collective on a board in shared memory. Short data goes with the notice,
// or into a staging area beside it, and every rank helps itself. For long data the notices carry
// addresses, and the copying and combining is cut into pieces that any waiting rank may take: a
// rank that computes has its share done for it.
//
// Reductions always fold from the left in rank order, so the result does not depend on who does it.
// The caller serialises all calls.
package board

import (
	"fmt"
	"sync/atomic"
	"time"

	"github.com/weft-hpc/weft/internal/host"
	"github.com/weft-hpc/weft/internal/kernel"
	"github.com/weft-hpc/weft/internal/pool"
	"github.com/weft-hpc/weft/internal/reach"
	"github.com/weft-hpc/weft/internal/sched"
	"github.com/weft-hpc/weft/internal/spin"
)

// Neighbours are the other processes of the host, by their index in its group.
type Neighbours interface {
	Wake(member int)
	Dead(member int) bool
}

// Reducer is a reduction's operator, on whole elements. Operands are identical or disjoint.
type Reducer interface {
	Combine(dst, left, right []byte)
	Identity(dst []byte)
}

// Owner learns, once, how its collective ended. From then on nobody touches the buffers.
type Owner interface{ Ended(err error) }

// Collective is one rank's call.
type Collective struct {
	sched.Call
	Signature uint32 // equal on ranks that agree
	Dst, Src  []byte
	Reducer   Reducer
}

// Disagreement is the error of a collective for which a rank announced another signature.
type Disagreement struct {
	Rank      int
	Signature uint32
}

func (d *Disagreement) Error() string { return fmt.Sprintf("rank %d made another call", d.Rank) }

// CopyError is the error of a collective that could not reach a rank's buffer.
type CopyError struct {
	Rank int
	Err  error
}

func (e *CopyError) Error() string { return fmt.Sprintf("copying with rank %d: %v", e.Rank, e.Err) }

// Board is one rank's view of a communicator's board.
type Board struct {
	memory     *reach.Memory
	neighbours Neighbours
	place      host.Place
	members    []int32 // by rank
	rank       int

	mapping []byte
	header  *header
	wants   []atomic.Int32
	desks   []desk
	staging []byte

	// Tasks end in order. The first is for the turn done, and those before announced are announced.
	tasks     pool.Queue[*task]
	spare     pool.List[task]
	done      uint32
	announced uint32
	ring      ring
	lull      spin.Lull
	drafts    [slots]notice
	awaited   int // the rank that holds up the first task, or nobody
	asleep    bool
	scratch   [2][]byte
}

const (
	nobody = -1

	// retry is how soon a sleeper looks again at a withdrawal, for which nobody wakes it.
	retry = 4 * time.Millisecond
)

type task struct {
	*Collective // nil if there is only a notice to post
	owner       Owner
	signature   uint32
	turn        uint32
	mode        mode
	err         error

	heard   int // the ranks before this one have announced, or are not needed
	cursor  int // progress through the task's work
	relayed int // rounds of a direct reduction
	copied  int // bytes copied by this rank for itself

	source   []byte       // what a direct task sends
	snapshot *pool.Buffer // holds source, if that is a copy
}

// Open maps the board at place, which has Size(len(members)) bytes.
func Open(memory *reach.Memory, neighbours Neighbours, place host.Place, members []int32, rank int) (*Board, error) {
	mapping, err := memory.Group.Heap.Map(place, Size(len(members)))
	if err != nil {
		return nil, err
	}
	b := &Board{memory: memory, neighbours: neighbours, place: place, members: members, rank: rank, mapping: mapping, lull: spin.NewLull()}
	b.layOut()
	return b, nil
}

// Close unmaps the board. The last rank to close it frees its memory.
func (b *Board) Close() {
	b.disarm()
	last := int(b.header.detached.Add(1)) == len(b.members)
	heap := b.memory.Group.Heap
	heap.Unmap(b.mapping)
	if last {
		heap.Discard(b.place, Size(len(b.members)))
	}
}

// Start takes the next turn for c, and reports whether the board will run it and tell owner, which
// it may do at once. If not, it only posts c's signature for the ranks that disagree to find.
func (b *Board) Start(c *Collective, owner Owner) bool {
	mode := b.choose(&c.Call)
	if mode == elsewhere {
		b.Pass(c.Signature)
		return false
	}
	t := b.spare.Get()
	t.Collective, t.owner, t.signature, t.mode = c, owner, c.Signature, mode
	b.enqueue(t)
	return true
}

// Pass takes the next turn for a collective that runs elsewhere, or not at all.
func (b *Board) Pass(signature uint32) {
	t := b.spare.Get()
	t.signature, t.mode = signature, elsewhere
	b.enqueue(t)
}

func (b *Board) enqueue(t *task) {
	t.turn = b.done + uint32(b.tasks.Len())
	b.tasks.Push(t)
	// Looking at peers' notices now would take their cache lines just as they write them.
	if b.announce() && b.tasks.Len() == 1 && b.selfSufficient(t) {
		b.end(t, nil)
	}
}

// Busy reports whether Poll has anything to finish.
func (b *Board) Busy() bool { return b.tasks.Len() > 0 }

// Poll does the next piece of work and reports whether there was any.
func (b *Board) Poll() bool {
	b.disarm()
	b.awaited = nobody
	if b.tasks.Len() == 0 {
		return false
	}
	worked := b.announced != b.done+uint32(b.tasks.Len()) && b.announce()
	t := b.tasks.At(0)
	switch {
	case t.err != nil:
		return b.withdraw(t) || worked
	case t.turn == b.announced:
		return worked
	case t.mode == elsewhere:
		b.end(t, nil)
		return true
	case !b.hear(t):
		return worked || t.err != nil
	}
	return b.work(t) || worked
}

// hear checks the notices that t needs, and reports whether they are all there and agree.
func (b *Board) hear(t *task) bool {
	first, end := b.needs(t)
	if t.heard >= end {
		return true
	}
	for t.heard = max(t.heard, first); t.heard < end; t.heard++ {
		n := b.notice(t.heard, t.turn)
		if atomic.LoadUint32(&n.stamp) != t.turn+1 {
			b.awaited = t.heard
			return false
		}
		if n.signature != t.signature {
			t.err = &Disagreement{t.heard, n.signature}
			return false
		}
	}
	if first == 0 && end == len(b.members) {
		b.learnDone(t.turn)
	}
	return true
}

// advance counts the first unfinished turn as done.
func (b *Board) advance() {
	b.done++
	kernel.StoreRelease32(&b.desks[b.rank].done, b.done)
	b.wakeWatchers()
}

func (b *Board) end(t *task, err error) {
	b.tasks.Pop()
	b.advance()
	owner := t.owner
	t.snapshot.Return()
	*t = task{}
	b.spare.Put(t)
	if owner != nil {
		owner.Ended(err)
	}
}

// Abort makes the collective of a turn end with err, unless it has ended.
func (b *Board) Abort(turn uint32, err error) {
	if i := int(turn - b.done); i < b.tasks.Len() && b.tasks.At(i).err == nil {
		b.tasks.At(i).err = err
	}
}

// AbortAll is Abort for every turn, and is for a board that will take no more.
func (b *Board) AbortAll(err error) {
	for i := range b.tasks.Len() {
		b.Abort(b.done+uint32(i), err)
	}
}

// withdraw ends a failed task once no peer can be touching its buffers.
func (b *Board) withdraw(t *task) bool {
	if t.turn == b.announced {
		// It failed while waiting for a slot, so some rank will never catch up.
		b.announced++
	} else if t.mode == direct {
		b.header.withdrawn[t.turn%slots].Store(t.mark())
		for rank := range b.desks {
			if b.desks[rank].working.Load() == t.mark() && !b.neighbours.Dead(int(b.members[rank])) {
				return false
			}
		}
	}
	b.end(t, t.err)
	return true
}

// Awaited returns the first unfinished turn and the rank, if any, that holds this one up: by its absence
// from that turn, or else by earlier collectives that leave no room to announce. It speaks of the last Poll.
func (b *Board) Awaited() (turn uint32, rank int, ok bool) {
	if b.awaited != nobody && b.Busy() {
		return b.done, b.awaited, true
	}
	return b.done, b.ring.laggard, b.announced != b.done+uint32(b.tasks.Len())
}

// Arm asks the ranks that this one waits for to wake it. The caller has armed its own wake-up, and
// sleeps only if Arm finds nothing ready, for at most within unless that is zero.
func (b *Board) Arm() (within time.Duration, ready bool) {
	if b.Poll() {
		return 0, true
	}
	if !b.Busy() {
		return 0, false
	}
	want := b.wanted()
	b.wants[b.rank].Store(int32(want + 1))
	b.header.sleepers.Add(1)
	ready = b.Poll() || b.wanted() != want // before asleep is set, so that it does not disarm
	b.asleep = true
	if b.Busy() && b.tasks.At(0).err != nil {
		within = retry
	}
	return within, ready
}

// wanted returns the rank that Awaited does, or nobody.
func (b *Board) wanted() int {
	if _, rank, ok := b.Awaited(); ok {
		return rank
	}
	return nobody
}

// disarm undoes Arm.
func (b *Board) disarm() {
	if b.asleep {
		b.asleep = false
		b.wants[b.rank].Store(0)
		b.header.sleepers.Add(-1)
	}
}

// wakeWatchers follows a store that sleepers may be waiting for.
func (b *Board) wakeWatchers() {
	kernel.Fence()
	if b.header.sleepers.Load() == 0 {
		return
	}
	for rank := range b.wants {
		if int(b.wants[rank].Load()) == b.rank+1 {
			b.wake(rank)
		}
	}
}

func (b *Board) wake(rank int) { b.neighbours.Wake(int(b.members[rank])) }

// announce posts the notices for which there is room, and reports whether it posted any.
func (b *Board) announce() bool {
	first := b.announced
	for i := int(first - b.done); i < b.tasks.Len() && b.announceOne(b.tasks.At(i)); {
		i++
	}
	if b.announced == first {
		return false
	}
	b.wakeWatchers()
	return true
}

// announceOne posts the next turn's notice if there is room. The caller wakes the watchers.
func (b *Board) announceOne(t *task) bool {
	offset, ok := b.reserve(t.turn, b.stagedBytes(t))
	if !ok {
		return false
	}
	n := b.notice(b.rank, t.turn)
	n.signature, n.done, n.staged = t.signature, b.done, offset
	b.announced++
	b.post(t, n)
	kernel.PrefetchWrite(b.slot(b.rank, t.turn+1).firstByte())
	return true
}

// publish copies a draft to the board in one burst: peers are asking for its line, and would take it
// back in any gap.
func (b *Board) publish(t *task, draft *notice) {
	n, stamp := b.slot(b.rank, t.turn), t.turn+1
	draft.stamp = stamp
	n.terms = draft.terms
	kernel.StoreRelease32(&n.stamp, stamp)
}
