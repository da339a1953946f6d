package shm

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/weft-hpc/weft/internal/host"
	"github.com/weft-hpc/weft/internal/kernel"
)

// A process that leaves Weft does not ask to be woken at once: it is usually back within
// nanoseconds, and a wake-up costs its peer microseconds. Instead, a peer that has waited for it
// too long nudges its helper.

// laneRetry is how soon a sleeper tries again for a lane that refused it, in case nobody tells it.
const laneRetry = time.Millisecond

// ArmHelper is like Arm, but has the next sender ring the Alarm.
func (t *Transport) ArmHelper() (within time.Duration, ready bool) { return t.arm(helper) }

func (t *Transport) arm(who uint32) (within time.Duration, ready bool) {
	t.armed = who
	t.home.listening.Store(who)
	if t.firstReady() != nil {
		return 0, true
	}
	t.refusals = slices.DeleteFunc(t.refusals, func(n *neighbour) bool {
		n.listed = n.refusal != accepted && !n.dropped
		return !n.listed
	})
	for _, n := range t.refusals {
		if within = laneRetry; n.refusal == laneFull && n.lane.progress() != n.refusedAt {
			return 0, true
		}
	}
	return within, false
}

// disarm undoes Arm and ArmHelper.
func (t *Transport) disarm() {
	if t.armed != nobody {
		t.armed = nobody
		t.home.listening.Store(nobody)
	}
}

// Wake rouses a member that has armed, after a sequentially consistent store that it may be waiting
// for. Any goroutine may call it.
func (t *Transport) Wake(member int) { t.neighbours[member].wake() }

// SetDriving tells peers whether a goroutine is waiting here, and so will see their messages.
func (t *Transport) SetDriving(driving bool) {
	var word uint32
	if driving {
		word = 1
	}
	kernel.StoreRelease32(&t.home.driving, word)
}

// SetComputing tells peers whether this process is in a phase of long absences from Weft.
func (t *Transport) SetComputing(computing bool) {
	var word uint32
	if computing {
		word = 1
	}
	t.home.computing.Store(word)
}

// Computing returns what a member last gave SetComputing.
func (t *Transport) Computing(member int) bool {
	return t.neighbours[member].home.computing.Load() != 0
}

// Expect records that this process now waits for peer to act on what it has been sent.
func (t *Transport) Expect(peer int) {
	n := t.neighbour(peer)
	t.expect(n, atomic.LoadUint32(&n.lane.tail))
}

func (t *Transport) expect(n *neighbour, position uint32) {
	n.expected = position
	t.suspect(n)
}

func (t *Transport) suspect(n *neighbour) {
	if !n.suspect {
		n.suspect = true
		t.suspects = append(t.suspects, n)
	}
}

// Nudge wakes the helper of each neighbour that holds this process up and is not polling. It
// reports whether some that are polling have yet to act, so that it is worth calling again.
func (t *Transport) Nudge() bool {
	t.suspects = slices.DeleteFunc(t.suspects, func(n *neighbour) bool {
		behind := int32(n.expected-uint32(n.lane.progress())) > 0
		if !n.dropped && (behind || n.withheld) && n.nudge() {
			behind = false
		}
		n.suspect, n.withheld = behind && !n.dropped, false
		return !n.suspect
	})
	return len(t.suspects) > 0
}

// Summon wakes a member's helper unless the member is polling.
func (t *Transport) Summon(member int) { t.neighbours[member].nudge() }

func (n *neighbour) nudge() bool {
	if atomic.LoadUint32(&n.home.driving) != 0 {
		return false
	}
	if n.home.nudged.Swap(1) == 0 {
		host.Ring(n.Alarm)
	}
	return true
}

// Answered lets peers nudge again. The helper calls it before it polls.
func (t *Transport) Answered() { t.home.nudged.Store(0) }

// Words is the number of words that each member lends the core, a cache line each.
const Words = 65

// Word returns one of a member's words.
func (t *Transport) Word(member, index int) *atomic.Uint64 {
	return &t.neighbours[member].home.words[index].Uint64
}
