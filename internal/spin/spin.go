// Package spin paces the waits that poll shared memory.
package spin

import (
	"sync"
	"time"

	"github.com/weft-hpc/weft/internal/kernel"
)

// pauseLength differs tenfold between processors.
var pauseLength = sync.OnceValue(func() time.Duration {
	const trials, pauses = 4, 128
	least := time.Hour
	for range trials {
		start := time.Now()
		Wait(pauses)
		least = min(least, time.Since(start))
	}
	return max(least/pauses, time.Nanosecond)
})

// Pauses returns how many pauses last about d.
func Pauses(d time.Duration) int { return int((d + pauseLength()/2) / pauseLength()) }

// Wait spins for so many pauses, and touches no memory.
func Wait(pauses int) {
	for range pauses {
		kernel.Pause()
	}
}

// A Lull is how long to wait before the first look for a peer's answer. A look that comes too early
// takes the cache line that the peer is about to write, which then crosses three times and not once.
// The lull grows while looks are early, and shrinks while they are not. The zero Lull never waits.
type Lull struct{ level, limit int }

const (
	// longestLull covers the time that a peer in step takes to answer.
	longestLull = 190 * time.Nanosecond

	levelsPerPause = 64
	earlyWeight    = 8 // so that it settles where one look in nine is early
)

// NewLull returns a Lull for a process that has a core to itself.
func NewLull() Lull { return Lull{limit: (Pauses(longestLull)+1)*levelsPerPause - 1} }

// Wait spins for the lull.
func (l *Lull) Wait() { Wait(l.level / levelsPerPause) }

// Learn records whether the look after the lull found the answer.
func (l *Lull) Learn(found bool) {
	if found {
		l.level = max(l.level-1, 0)
	} else {
		l.level = min(l.level+earlyWeight, l.limit)
	}
}
