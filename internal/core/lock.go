package core

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/weft-hpc/weft/internal/kernel"
)

// lock is a mutex whose release is a plain store. sync.Mutex's is a fence, which costs a tenth of a
// small message and keeps the processor from overlapping the cache misses on either side of it.
type lock struct {
	held   uint32
	asleep atomic.Bool // the first in the queue waits on freed

	queue sync.Mutex
	freed chan struct{}
	retry *time.Timer
}

const lockSpins = 32

func (l *lock) TryLock() bool { return atomic.CompareAndSwapUint32(&l.held, 0, 1) }

func (l *lock) Unlock() {
	kernel.StoreRelease32(&l.held, 0)
	if l.asleep.Load() {
		l.signal()
	}
}

func (l *lock) signal() {
	select {
	case l.freed <- struct{}{}:
	default:
	}
}

func (l *lock) Lock() {
	if l.TryLock() {
		return
	}
	l.queue.Lock()
	defer l.queue.Unlock()
	if l.freed == nil {
		l.freed, l.retry = make(chan struct{}, 1), time.NewTimer(time.Hour)
	}
	if l.spin() {
		return
	}
	// An Unlock that missed asleep has made its store, which the next spin sees unless the processor
	// holds it back for longer still. The timer is for that case.
	l.asleep.Store(true)
	for !l.spin() {
		l.retry.Reset(10 * time.Millisecond)
		select {
		case <-l.freed:
		case <-l.retry.C:
		}
	}
	l.retry.Stop()
	l.asleep.Store(false)
}

func (l *lock) spin() bool {
	for range lockSpins {
		if atomic.LoadUint32(&l.held) == 0 && l.TryLock() {
			return true
		}
		kernel.Pause()
	}
	return false
}
