package loggp

import (
	"container/heap"
	"fmt"

	"github.com/weft-hpc/weft/internal/sched"
)

// simulation is a discrete-event run of the schedules of some hosts. If it has only one host of many,
// what that host sends to another comes back in as the same message from a third.
type simulation struct {
	Machine
	processors []processor
	adapters   []adapter
	unmatched  map[route]*message
	events     events
}

type processor struct {
	steps   []step // yet to start
	clock   float64
	sent    int
	pending int // transfers of the current round
}

type adapter struct {
	connections int
	out, in     float64 // when each direction is next free
}

// route is a sender, and its receiver counted from the first rank of the sender's host.
type route struct{ from, to int32 }

// stage is the next thing to happen to a message.
type stage uint8

const (
	leave   stage = iota // it enters the sender's adapter
	enter                // its head reaches the receiver's adapter
	deliver              // the receiver takes it
	release              // the sender of a long message learns that it was taken
)

type message struct {
	from, to       int // processors
	bytes          int
	remote         bool
	sent, expected bool
	arrived        bool    // before it was expected
	time           float64 // of its next stage; before that, of the earlier of its Send and Recv
	gone           float64 // when its tail left the sender's adapter
	stage          stage
	order          int      // breaks ties in time, in the same way on every host
	next           *message // in unmatched
}

// events is a heap of the messages under way.
type events []*message

func (e events) Len() int      { return len(e) }
func (e events) Swap(i, j int) { e[i], e[j] = e[j], e[i] }
func (e *events) Push(m any)   { *e = append(*e, m.(*message)) }

func (e events) Less(i, j int) bool {
	return e[i].time < e[j].time || e[i].time == e[j].time && e[i].order < e[j].order
}

func (e *events) Pop() any {
	last := (*e)[len(*e)-1]
	*e = (*e)[:len(*e)-1]
	return last
}

func (e *events) add(m *message, next stage, time float64) {
	m.stage, m.time = next, time
	heap.Push(e, m)
}

// run returns the time at which the last processor finishes.
func (s *simulation) run() (float64, error) {
	s.unmatched = map[route]*message{}
	for rank := range s.processors {
		s.advance(rank)
	}
	for s.events.Len() > 0 {
		s.handle(heap.Pop(&s.events).(*message))
	}
	end := 0.0
	for rank, p := range s.processors {
		if p.pending > 0 {
			return 0, fmt.Errorf("rank %d never finishes", rank)
		}
		end = max(end, p.clock)
	}
	return end, nil
}

// advance starts rounds until one has to wait.
func (s *simulation) advance(rank int) {
	p := &s.processors[rank]
	for waiting := p.pending > 0; !waiting && len(p.steps) > 0; p.steps = p.steps[1:] {
		st := p.steps[0]
		switch st.action {
		case sched.Send:
			s.send(rank, st)
		case sched.Recv:
			s.expect(rank, st)
		case sched.Combine:
			p.clock += s.Step + float64(st.bytes)*s.Combine
		default:
			p.clock += s.Step + float64(st.bytes)*s.Copy
		}
		waiting = st.last && p.pending > 0
	}
}

// peer returns the processor that plays the other end of a transfer.
func (s *simulation) peer(rank int, st step) int {
	return (rank - rank%s.PerHost + int(st.peer)) % len(s.processors)
}

// match returns the oldest message of a route that lacks this end, or else queues a new one.
func (s *simulation) match(r route, sending bool) *message {
	m := s.unmatched[r]
	switch {
	case m == nil:
		m = new(message)
		s.unmatched[r] = m
	case m.sent == sending:
		for m.next != nil {
			m = m.next
		}
		m.next = new(message)
		m = m.next
	case m.next == nil:
		delete(s.unmatched, r)
	default:
		s.unmatched[r] = m.next
	}
	return m
}

func (s *simulation) send(rank int, st step) {
	p := &s.processors[rank]
	m := s.match(route{int32(rank), st.peer}, true)
	m.from, m.to, m.bytes, m.remote, m.sent = rank, s.peer(rank, st), st.bytes, int(st.peer) >= s.PerHost, true
	m.order = p.sent*s.PerHost + rank%s.PerHost
	p.sent++
	began := p.clock
	p.clock += s.sending(m.bytes, m.remote)
	if m.bytes <= s.Eager {
		s.launch(m, p.clock)
		return
	}
	p.pending++
	announced := began + s.level(m.remote).Overhead + s.level(m.remote).Latency
	if m.expected {
		s.launch(m, max(m.time, announced))
	} else {
		m.time = announced
	}
}

func (s *simulation) expect(rank int, st step) {
	p := &s.processors[rank]
	p.pending++
	hostsAway := int(st.peer) / s.PerHost
	back := (s.Hosts-hostsAway)%s.Hosts*s.PerHost + rank%s.PerHost
	m := s.match(route{int32(s.peer(rank, st)), int32(back)}, false)
	m.expected = true
	switch {
	case !m.sent:
		m.time = p.clock
	case m.bytes > s.Eager:
		s.launch(m, max(m.time, p.clock))
	case m.arrived:
		s.events.add(m, deliver, max(m.time, p.clock))
	}
}

// launch sets a message going. The receiver fetches a long one, so its request crosses first.
func (s *simulation) launch(m *message, time float64) {
	switch long := m.bytes > s.Eager; {
	case m.remote && long:
		s.events.add(m, leave, time+s.Network.Latency)
	case m.remote:
		s.events.add(m, leave, time)
	case long:
		s.events.add(m, deliver, time)
	default:
		s.events.add(m, deliver, time+s.Local.Latency)
	}
}

func (s *simulation) handle(m *message) {
	switch m.stage {
	case leave:
		a := &s.adapters[m.from/s.PerHost]
		start := max(a.out, m.time)
		a.out = start + s.occupying(m.bytes, a.connections)
		m.gone = a.out
		s.events.add(m, enter, start+s.Network.Latency)
	case enter:
		a := &s.adapters[m.to/s.PerHost]
		a.in = max(a.in, m.time) + s.occupying(m.bytes, a.connections)
		s.events.add(m, deliver, max(a.in, m.gone+s.Network.Latency))
	case deliver:
		if m.arrived = !m.expected; m.arrived {
			return
		}
		p := &s.processors[m.to]
		p.clock = max(p.clock, m.time) + s.receiving(m.bytes, m.remote)
		if m.bytes > s.Eager {
			taken := p.clock
			if m.remote {
				taken = m.time
			}
			s.events.add(m, release, taken+s.level(m.remote).Latency)
		}
		s.finish(m.to)
	case release:
		p := &s.processors[m.from]
		p.clock = max(p.clock, m.time)
		s.finish(m.from)
	}
}

func (s *simulation) finish(rank int) {
	s.processors[rank].pending--
	s.advance(rank)
}
