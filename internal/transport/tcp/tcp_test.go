package tcp

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weft-hpc/weft/internal/transport"
	"github.com/weft-hpc/weft/internal/transport/transporttest"
)

// shortPatience is about the least that keep-alives, which count in seconds, allow.
const shortPatience = 4 * time.Second

func opener(patience time.Duration) transporttest.Opener {
	return func(job transport.Job, sink transport.Sink) (transport.Transport, []byte, error) {
		return open(job, sink, nil, patience)
	}
}

func TestConformance(t *testing.T) {
	transporttest.Run(t, opener(shortPatience), transporttest.LossDeadline(shortPatience))
}

func inner(p *transporttest.Process) *Transport { return p.Transport.(*Transport) }

func sleepyWorld(t *testing.T, size int, patience time.Duration) *transporttest.World {
	w := transporttest.NewWorld(t, size, opener(patience))
	w.Sleepy = true
	return w
}

func TestCrossedCallsLeaveOneConnection(t *testing.T) {
	w := transporttest.NewWorld(t, 2, opener(shortPatience))
	for self, p := range w.Processes {
		p.Post(1-self, 8, 100_000)
	}
	w.Deliver()
	for _, p := range w.Processes {
		require.Equal(t, 1, p.Stats().Connections)
		require.Len(t, inner(p).sockets, 2, "the listener and the connection")
	}
}

func TestSmallMessagesShareOneWrite(t *testing.T) {
	w := transporttest.NewWorld(t, 2, opener(shortPatience))
	w.Connect(0, 1)
	p := w.Processes[0]
	before := p.Stats().Doorbells
	p.Post(1, slices.Repeat([]int{8}, 64)...)
	w.Deliver()
	require.Equal(t, before+1, p.Stats().Doorbells)
	require.Nil(t, inner(p).peers[1].gathered, "an idle peer holds a buffer")
}

func TestLargeMessagesLandInPlace(t *testing.T) {
	w := transporttest.NewWorld(t, 2, opener(shortPatience))
	w.Processes[0].Post(1, transport.MaxPayload, transport.MaxPayload)
	w.Deliver()
	require.Greater(t, w.Processes[1].Recorder.InPlace, 2*transport.MaxPayload-inboxSize-4*directLimit)
}

// TestHotAndColdPeers has more busy peers than can be hot, and then lets everyone sleep.
func TestHotAndColdPeers(t *testing.T) {
	w := transporttest.NewWorld(t, maxHot+3, opener(shortPatience))
	hub := w.Processes[0]
	round := func() {
		for _, p := range w.Processes[1:] {
			p.Post(0, 8)
			hub.Post(p.Self, 8)
		}
		w.Deliver()
	}
	for start := time.Now(); len(inner(hub).hot) < maxHot; round() {
		require.Less(t, time.Since(start), transporttest.Timeout, "connections never turn hot")
	}
	round()

	victim := w.Processes[inner(hub).hot[0].number]
	victim.Exit()
	require.Error(t, w.AwaitLoss(0, victim.Self))
	w.Until("idle connections have cooled", func() bool { return len(inner(hub).hot) == 0 })

	other := w.Processes[1+victim.Self%2]
	for len(inner(hub).hot) == 0 {
		w.Connect(0, other.Self)
	}
	w.Sleepy = true
	w.For(10 * time.Millisecond)
	w.Connect(other.Self, 0)
}
