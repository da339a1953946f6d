package reliable

import (
	"math/rand/v2"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weft-hpc/weft/internal/transport"
)

func acquainted(t *testing.T) (n *network, a, b *node) {
	n = newNetwork(t, 2)
	n.nodes[0].post(1, 8)
	n.settle()
	return n, n.nodes[0], n.nodes[1]
}

func TestDeadPeerIsLostInTime(t *testing.T) {
	for name, packets := range map[string]int{"idle": 0, "busy": 500} {
		t.Run(name, func(t *testing.T) {
			n, a, b := acquainted(t)
			b.stuck = true
			a.postPackets(1, packets)
			start := n.now
			for n.step(tick); len(a.losses) == 0; { // sleeps as long as it may, and wakes late
				within, ever := a.Due()
				require.True(t, ever)
				n.step(within + 50*time.Millisecond)
			}
			require.ErrorIs(t, a.losses[1], ErrSilent)
			require.GreaterOrEqual(t, n.now-start, silenceLimit)
			require.Less(t, n.now-start, transport.LossDeadline)
			require.True(t, a.idle())
			require.Equal(t, a.config.Buffers, a.pool.free)
			_, ever := a.Due()
			require.False(t, ever)
		})
	}
}

// distant returns two acquainted nodes, whose numbers are just too far apart for them to watch each other.
func distant(t *testing.T) (n *network, a, b *node) {
	n = newNetwork(t, watchDistance+2, func(c *Config) { c.Size, c.Buffers = 4*watchDistance, 4 })
	a, b = n.nodes[0], n.nodes[watchDistance+1]
	a.post(b.id, 8)
	n.settle()
	return n, a, b
}

func TestDistantPeerCostsNothingWhileIdle(t *testing.T) {
	n, a, b := distant(t)
	sent := len(n.sent)
	n.pass(time.Minute, time.Second)
	require.Len(t, n.sent, sent)

	a.post(b.id, 8)
	b.post(a.id, 8)
	n.settle()
	require.Empty(t, a.losses)
	require.Empty(t, b.losses)
}

func TestDistantPeerIsLostOnceItOwesAnAnswer(t *testing.T) {
	n, a, b := distant(t)
	b.stuck = true
	n.pass(time.Minute, time.Second)
	a.post(b.id, 8)
	n.pass(silenceLimit-time.Second, 100*time.Millisecond)
	require.Empty(t, a.losses)
	n.pass(2*time.Second, 100*time.Millisecond)
	require.ErrorIs(t, a.losses[b.id], ErrSilent)
}

func TestNextLiveProcessIsWatchedHoweverDistant(t *testing.T) {
	n, a, b := distant(t)
	n.pass(time.Minute, time.Second)
	for id := 1; id < b.id; id++ {
		a.Drop(id)
	}
	a.post(b.id, 8)
	n.settle()
	b.stuck = true
	n.pass(transport.LossDeadline, 100*time.Millisecond)
	require.ErrorIs(t, a.losses[b.id], ErrSilent)
}

func TestPeersThatPollOnceASecondStayAlive(t *testing.T) {
	n, a, b := acquainted(t)
	random := rand.New(rand.NewPCG(1, 2))
	n.fate = func(datagram) []time.Duration {
		if random.IntN(20) == 0 {
			return lost
		}
		return arrives
	}
	n.pass(time.Hour, time.Second)
	require.Empty(t, a.losses)
	require.Empty(t, b.losses)

	b.stuck = true
	n.pass(transport.LossDeadline, time.Second)
	require.ErrorIs(t, a.losses[1], ErrSilent)
}

func TestPauseOfTheWholeJobLosesNobody(t *testing.T) {
	n, a, _ := acquainted(t)
	n.step(time.Hour)
	a.post(1, 8)
	n.settle()
}

func TestLinkCutOneWayIsNoticedAtBothEnds(t *testing.T) {
	n, a, b := acquainted(t)
	n.fate = func(d datagram) []time.Duration {
		if d.from == 1 {
			return lost
		}
		return arrives
	}
	n.pass(transport.LossDeadline, 10*time.Millisecond)
	require.ErrorIs(t, a.losses[1], ErrSilent)
	require.ErrorIs(t, b.losses[0], ErrFarewell)
}

func TestFarewellCarriesTheLastAcknowledgement(t *testing.T) {
	n, a, b := acquainted(t)
	a.post(1, 8)
	n.until(func() bool { return n.delivered(0, 1) })
	b.Farewell()
	b.Flush()
	b.stuck = true
	require.True(t, a.Receive(n.sent[len(n.sent)-1].bytes))
	require.True(t, a.Tick())
	require.ErrorIs(t, a.losses[1], ErrFarewell)
}

func TestPeerWithNoCardIsLostFromTick(t *testing.T) {
	a := newNetwork(t, 1, func(c *Config) { c.Size = 3 }).nodes[0]
	for peer := 1; peer < 3; peer++ {
		_, done := a.Send(peer, &transport.Header{}, nil, 0)
		require.True(t, done)
	}
	require.Empty(t, a.losses)
	within, ever := a.Due()
	require.True(t, ever && within == 0)
	a.Drop(2)
	a.Tick()
	require.Len(t, a.losses, 1)
	require.ErrorIs(t, a.losses[1], errNoCard)
}

func TestFootprintBoundsTheHeap(t *testing.T) {
	heap := func() int64 {
		var m runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&m)
		return int64(m.HeapAlloc)
	}
	config := Config{Size: 16384, MTU: 4096, Buffers: 1024, Clock: func() time.Duration { return 0 }}
	start := heap()
	e := New(config, &pipe{}, discard{})
	for peer := 1; peer < config.Size; peer++ {
		_, done := e.Send(peer, &transport.Header{Length: 8}, make([]byte, 8), 0)
		require.True(t, done, "a first short message never waits")
	}
	used := heap() - start
	runtime.KeepAlive(e)
	bound := Footprint(config, config.Size-1)
	t.Logf("%d bytes used of %d", used, bound)
	require.LessOrEqual(t, used, bound)
	require.Greater(t, used, bound*3/4)
}

func TestFailedWireLosesEveryPeer(t *testing.T) {
	n := newNetwork(t, 3)
	a := n.nodes[0]
	a.postPackets(1, 3)
	a.postPackets(2, 3)
	n.step(tick)
	a.Fail(errNoCard)
	require.True(t, a.Tick())
	require.Equal(t, map[int]error{1: errNoCard, 2: errNoCard}, a.losses)
	require.True(t, a.Drained())
}
