package transporttest

import (
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/weft-hpc/weft/internal/transport"
)

// Timeout ends any wait. It is generous, because tests run on loaded and on emulated machines.
const Timeout = time.Minute

// Opener starts the transport under test and returns it with its card.
type Opener func(job transport.Job, sink transport.Sink) (transport.Transport, []byte, error)

// World is a job whose processes all take turns on the test's goroutine.
type World struct {
	Processes []*Process
	Token     [32]byte

	// Sleepy makes the processes sleep whenever they have nothing to do, and wakes each only by its
	// Descriptor or the time that Arm gave. Otherwise they poll without rest.
	Sleepy bool

	Wakes       int // of sleeping processes
	CardFetches int

	t    testing.TB
	open Opener
}

// NewWorld opens the transports of a job, in order, and closes them when the test ends.
func NewWorld(t testing.TB, size int, open Opener) *World {
	w := &World{Processes: make([]*Process, size), t: t, open: open}
	rand.Read(w.Token[:])
	for self := range size {
		w.Processes[self] = w.start(self, w.Token)
	}
	return w
}

func (w *World) start(self int, token [32]byte) *Process {
	size := len(w.Processes)
	p := &Process{
		Recorder: NewRecorder(w.t), Self: self, t: w.t, world: w,
		outboxes: make([]outbox, size), received: make([]int, size),
	}
	p.Recorder.SpaceLimit = transport.MaxPayload
	p.Recorder.OnMessage = p.check
	p.Recorder.OnLost = p.lose

	var err error
	p.Transport, p.Card, err = w.open(transport.Job{Self: self, Size: size, Token: token, Card: w.card}, p.Recorder)
	require.NoError(w.t, err)
	w.t.Cleanup(p.Exit)
	return p
}

var errNoCard = errors.New("the process has published no card")

func (w *World) card(peer int) ([]byte, error) {
	w.CardFetches++
	if p := w.Processes[peer]; p != nil && p.Card != nil {
		return p.Card, nil
	}
	return nil, errNoCard
}

// Until runs the processes until done, and fails the test if that takes longer than Timeout.
func (w *World) Until(what string, done func() bool) {
	w.t.Helper()
	if !w.run(Timeout, done) {
		w.t.Fatalf("timed out waiting until %s\n%s", what, w.describe())
	}
}

// For runs the processes for a while.
func (w *World) For(d time.Duration) { w.run(d, func() bool { return false }) }

// Deliver runs the processes until all that the running ones have posted to each other has arrived.
func (w *World) Deliver() {
	w.t.Helper()
	w.Until("every message has arrived", func() bool {
		for _, from := range w.Processes {
			for _, to := range w.Processes {
				if !from.running() || !to.running() || to.received[from.Self] == len(from.outboxes[to.Self].sizes) {
					continue
				}
				if from.Recorder.Losses[to.Self] != nil || to.Recorder.Losses[from.Self] != nil {
					w.t.Fatalf("a living peer was lost\n%s", w.describe())
				}
				return false
			}
		}
		return true
	})
}

// Connect exchanges a message each way between two processes.
func (w *World) Connect(a, b int) {
	w.t.Helper()
	w.Processes[a].Post(b, 1)
	w.Deliver()
	w.Processes[b].Post(a, 1)
	w.Deliver()
}

func (w *World) run(limit time.Duration, done func() bool) bool {
	deadline := time.Now().Add(limit)
	// Polling without rest must still leave the processor to a software device now and then.
	const roundsBeforeRest = 200
	for idle := 0; !done(); {
		if time.Now().After(deadline) {
			return false
		}
		switch {
		case w.round():
			idle = 0
		case w.Sleepy && !done():
			w.sleep(deadline)
		case idle > roundsBeforeRest:
			time.Sleep(50 * time.Microsecond)
		default:
			idle++
		}
	}
	return true
}

// round gives each waking process a turn, and reports whether any has more to do.
func (w *World) round() (busy bool) {
	for _, p := range w.Processes {
		switch {
		case !p.running() || p.asleep && w.Sleepy:
		case p.Step():
			busy = true
		case w.Sleepy:
			within, ready := p.Arm()
			p.asleep, p.due = !ready, time.Time{}
			if within > 0 {
				p.due = time.Now().Add(within)
			}
			busy = busy || ready
		}
	}
	return busy
}

// sleep blocks until the deadline or until some process is due, which it wakes.
func (w *World) sleep(deadline time.Time) {
	descriptors := make([]unix.PollFd, len(w.Processes))
	for i, p := range w.Processes {
		descriptors[i] = unix.PollFd{Fd: -1, Events: unix.POLLIN}
		if !p.running() {
			continue
		}
		descriptors[i].Fd = int32(p.Descriptor())
		if !p.due.IsZero() && p.due.Before(deadline) {
			deadline = p.due
		}
	}
	timeout := unix.NsecToTimespec(max(0, time.Until(deadline)).Nanoseconds())
	if _, err := unix.Ppoll(descriptors, &timeout, nil); !errors.Is(err, unix.EINTR) {
		require.NoError(w.t, err)
	}
	for i, p := range w.Processes {
		if p.running() && (descriptors[i].Revents != 0 || !p.due.IsZero() && !time.Now().Before(p.due)) {
			p.asleep = false
			w.Wakes++
		}
	}
}

func (w *World) describe() string {
	var b strings.Builder
	for _, p := range w.Processes {
		fmt.Fprintf(&b, "process %d: running %t, asleep %t, losses %v\n", p.Self, p.running(), p.asleep, p.Recorder.Losses)
		for peer, o := range p.outboxes {
			if arrived := w.Processes[peer].received[p.Self]; arrived < len(o.sizes) {
				fmt.Fprintf(&b, "  to %d: %d posted, %d taken, %d arrived; the next has %d bytes\n",
					peer, len(o.sizes), o.taken, arrived, o.sizes[arrived])
			}
		}
	}
	return b.String()
}
