package core

import "slices"

// sleeper is a parked goroutine.
type sleeper struct {
	wake  chan struct{}
	index int // in parked
}

// park blocks until a request ends, cancel is closed or the driver's place is free.
func (e *Engine) park(cancel <-chan struct{}, requests []Request) {
	if len(e.parked) == 0 && e.linger(requests, e.expressPatience) {
		return
	}
	s := e.sleepers.Get()
	if s.wake == nil {
		s.wake = make(chan struct{}, 1)
	}
	s.index = len(e.parked)
	e.parked = append(e.parked, s)
	for _, r := range requests {
		r.op.sleepers = append(r.op.sleepers, s)
	}
	e.unlock()
	select {
	case <-s.wake:
	case <-cancel:
	}
	e.Enter()
	for _, r := range requests {
		if !r.ended() {
			r.op.sleepers = slices.DeleteFunc(r.op.sleepers, func(other *sleeper) bool { return other == s })
		}
	}
	last := e.parked[len(e.parked)-1]
	e.parked[s.index], last.index = last, s.index
	e.parked = e.parked[:len(e.parked)-1]
	if len(s.wake) > 0 {
		<-s.wake
	}
	e.sleepers.Put(s)
}

func (e *Engine) wake(s *sleeper) {
	select {
	case s.wake <- struct{}{}:
		e.woke = true
	default:
	}
}
