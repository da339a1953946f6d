package tcp

import (
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// A socket in an epoll set costs its sender a wake-up and its reader a second system call. So a
// connection that keeps delivering while this process stays awake turns hot: it leaves the set and
// is polled directly, until the process sleeps or the connection falls idle.
const (
	maxHot      = 8
	eventsToHot = 8
	idleToCold  = 10 * time.Millisecond

	// coldPeriod is how long the epoll set may go unpolled in favour of a single hot connection.
	coldPeriod = 5 * time.Microsecond
)

// poller is the state of finding work.
type poller struct {
	epoll    int
	events   [64]unix.EpollEvent
	hot      []*peer
	coldSeen time.Duration // when the epoll set was last polled
	sleeps   uint64
	worked   bool // in this Poll
}

// heat is how busy a connection is.
type heat struct {
	hot      bool
	streak   int    // events since the process last slept
	sleeps   uint64 // poller.sleeps at the streak's start
	lastUsed time.Duration
}

func (t *Transport) clock() time.Duration { return time.Since(t.started) }

// Descriptor implements transport.Transport.
func (t *Transport) Descriptor() int { return t.epoll }

// Poll implements transport.Transport.
func (t *Transport) Poll() bool {
	t.now, t.worked = t.clock(), false
	switch {
	case len(t.hot) == 0:
		t.pollCold()
	case len(t.hot) == 1 && !t.hot[0].blocked && t.now-t.coldSeen < coldPeriod:
		t.receive(t.hot[0])
	default:
		t.pollAll()
	}
	if t.now >= t.nextRound {
		t.makeRound()
	}
	if len(t.failed) > 0 {
		t.reportFailures()
		t.worked = true
	}
	t.Flush()
	return t.worked
}

// pollAll asks after the hot connections and the epoll set in one system call.
func (t *Transport) pollAll() {
	var hot [maxHot]*peer // a copy, as the Sink may drop any of them
	var fds [maxHot + 1]unix.PollFd
	count := copy(hot[:], t.hot)
	for i, p := range t.hot {
		fds[i] = unix.PollFd{Fd: int32(p.conn.fd), Events: int16(p.awaited())}
	}
	fds[count] = unix.PollFd{Fd: int32(t.epoll), Events: unix.POLLIN}
	pollNow(fds[:count+1])
	t.coldSeen = t.now

	for i, p := range hot[:count] {
		switch {
		case p.gone:
		case fds[i].Revents != 0:
			t.serve(p, uint32(fds[i].Revents))
		case t.now-p.lastUsed > idleToCold:
			t.cool(p)
		}
	}
	if fds[count].Revents != 0 {
		t.pollCold()
	}
}

func (t *Transport) pollCold() {
	for turns := len(t.sockets)/len(t.events) + 1; turns > 0; turns-- {
		events := epollNow(t.epoll, t.events[:])
		for _, event := range events {
			// An earlier event may have closed this socket, or even put another in its place.
			// No handler minds being called for nothing.
			if s := t.sockets[int(event.Fd)]; s != nil {
				t.handle(s, event.Events)
			}
		}
		if len(events) < len(t.events) {
			return
		}
	}
}

func (t *Transport) handle(s *socket, events uint32) {
	switch s.role {
	case listening:
		t.accept(s)
	case stranger:
		t.hearHello(s)
	case held, challenged:
		t.hearProof(s)
	case connecting, greeting:
		t.advanceCall(s)
	case established:
		t.serve(s.peer, events)
		t.warm(s.peer)
	}
}

// serve handles a connection's events, whose bits are the same for poll and epoll.
func (t *Transport) serve(p *peer, events uint32) {
	p.lastUsed = t.now
	if events&unix.EPOLLOUT != 0 {
		t.unblock(p)
	}
	if events&^unix.EPOLLOUT != 0 {
		t.receive(p)
	}
}

func (p *peer) awaited() uint32 {
	if p.blocked {
		return unix.EPOLLIN | unix.EPOLLOUT
	}
	return unix.EPOLLIN
}

// subscribe brings the epoll set up to date with p's connection.
func (t *Transport) subscribe(p *peer) {
	events := p.awaited()
	if p.hot {
		events = 0
	}
	if err := t.await(p.conn, events); err != nil {
		t.fail(p, err)
	}
}

func (t *Transport) warm(p *peer) {
	if p.sleeps != t.sleeps {
		p.sleeps, p.streak = t.sleeps, 0
	}
	if p.streak++; p.streak >= eventsToHot && !p.hot && !p.gone && len(t.hot) < maxHot {
		p.hot = true
		t.hot = append(t.hot, p)
		t.subscribe(p)
	}
}

func (t *Transport) cool(p *peer) {
	t.unlistHot(p)
	t.subscribe(p)
}

func (t *Transport) unlistHot(p *peer) {
	p.hot, p.streak = false, 0
	t.hot = slices.DeleteFunc(t.hot, func(other *peer) bool { return other == p })
}

// Arm implements transport.Transport.
func (t *Transport) Arm() (within time.Duration, ready bool) {
	t.Flush()
	t.sleeps++
	for len(t.hot) > 0 {
		t.cool(t.hot[0])
	}
	switch {
	case len(t.failed) > 0 || t.draining && t.Drained():
		return 0, true
	case t.draining:
		return drainPeriod, false
	case len(t.watched) > 0 || len(t.strangers) > 0:
		within = t.nextRound - t.clock()
		return max(within, 0), within <= 0
	}
	return 0, false
}
