package reliable

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weft-hpc/weft/internal/transport"
)

func TestFragmentsAtTheSmallerMTU(t *testing.T) {
	for _, mtus := range [][2]int{{256, 256}, {1024, 4096}, {4096, 512}} {
		t.Run(fmt.Sprint(mtus), func(t *testing.T) {
			n := newNetwork(t, 2, func(c *Config) { c.MTU = mtus[c.Self] })
			mtu := min(mtus[0], mtus[1])
			fits := mtu - HeaderSize - transport.HeaderSize
			for _, length := range []int{0, 1, fits - 1, fits, fits + 1, mtu - 1, mtu, mtu + 1, transport.MaxPayload} {
				n.nodes[0].post(1, length)
				n.nodes[1].post(0, length)
			}
			n.settle()
			longest := 0
			for _, d := range n.sent {
				longest = max(longest, len(d.bytes))
			}
			require.Equal(t, mtu, longest)
			require.Zero(t, n.nodes[0].Counters())
		})
	}
}

func TestShortMessagesSharePackets(t *testing.T) {
	n := newNetwork(t, 2)
	for range 20 {
		n.nodes[0].post(1, 8)
	}
	n.settle()
	require.Len(t, n.dataFrom(0), 1)
}

func TestRepliesCarryTheAcknowledgements(t *testing.T) {
	const rounds = 100
	n := newNetwork(t, 2)
	a, b := n.nodes[0], n.nodes[1]
	b.onBegin = func(int) { b.post(0, 8) }
	a.onBegin = func(int) {
		if len(a.got[1]) < rounds {
			a.post(1, 8)
		}
	}
	a.post(1, 8)
	n.settle()
	require.Len(t, n.sent, 2*rounds+1)
}

func TestOnlyWhatIsLostGoesAgain(t *testing.T) {
	// The sequence number wraps between packets 15 and 16.
	for _, numbers := range [][]int{{0}, {3}, {15}, {16}, {14, 15, 16, 17}, {1, 20, 22, 40}} {
		t.Run(fmt.Sprint(numbers), func(t *testing.T) {
			n := newNetwork(t, 2)
			count := len(numbers)
			n.fate = once(lost, numbers...)
			n.nodes[0].postPackets(1, 60)
			require.Less(t, n.settle(), 5*time.Millisecond)
			require.EqualValues(t, count, n.nodes[0].Counters().Retransmissions)
			require.Zero(t, n.nodes[1].Counters().Duplicates)
		})
	}
}

func TestLostLastPacketTimesOut(t *testing.T) {
	n := newNetwork(t, 2)
	n.fate = once(lost, 0)
	n.nodes[0].post(1, 8)
	require.InDelta(t, firstTimeout, n.settle(), float64(time.Millisecond))
}

func TestWholeWindowLostCostsOneTimeout(t *testing.T) {
	n := newNetwork(t, 2)
	n.fate = once(lost, 0, 1, 2, 3, 4, 5, 6, 7)
	n.nodes[0].postPackets(1, firstWindow)
	require.Less(t, n.settle(), 2*firstTimeout)
	require.EqualValues(t, firstWindow, n.nodes[0].Counters().Retransmissions)
}

func TestTimeoutFollowsTheRoundTrip(t *testing.T) {
	for _, delay := range []time.Duration{0, 30 * time.Millisecond} {
		n := newNetwork(t, 2)
		a := n.nodes[0]
		n.fate = func(datagram) []time.Duration { return []time.Duration{delay} }
		exchange := func() {
			for range 30 {
				a.post(1, 8)
				n.settle()
			}
		}
		exchange()
		learning := a.Counters().Retransmissions
		exchange()
		require.Equal(t, learning, a.Counters().Retransmissions)
		require.InDelta(t, 2*delay, a.peers[1].timeout(0), float64(4*ackDelay))
	}
}

func TestBusyPeerIsSentLittleAndKeepsItsWindow(t *testing.T) {
	n := newNetwork(t, 2)
	a := n.nodes[0]
	n.nodes[1].stuck = true
	a.postPackets(1, 100)
	n.pass(time.Second, time.Millisecond)
	repeats := n.dataFrom(0)[firstWindow:]
	require.Len(t, repeats, 6) // after 20, 40, 80, 160, 250 and 250 ms
	for _, d := range repeats {
		require.Zero(t, d.number())
	}
	n.nodes[1].stuck = false
	n.settle()
	require.EqualValues(t, maxWindow, a.peers[1].threshold, "the window never shrank")
}

func TestWindowHalvesOncePerBurstOfLossAndRecovers(t *testing.T) {
	n := newNetwork(t, 2, func(c *Config) { c.Buffers = 2048 })
	a := n.nodes[0]
	a.postPackets(1, 200)
	n.settle()
	require.EqualValues(t, maxWindow, a.peers[1].window)

	n.fate = once(lost, 202, 204, 205)
	a.postPackets(1, 20)
	n.settle()
	require.EqualValues(t, maxWindow/2, a.peers[1].window)

	a.postPackets(1, 3000)
	n.settle()
	require.EqualValues(t, maxWindow, a.peers[1].window)
}

func TestFullWireLosesNothing(t *testing.T) {
	n := newNetwork(t, 4)
	n.nodes[0].room = 3
	for peer := 1; peer < 4; peer++ {
		n.nodes[0].postPackets(peer, 50)
	}
	n.settle()
	require.Zero(t, n.nodes[0].Counters().Retransmissions)
}

func TestStuckPeersCannotStopTheOthers(t *testing.T) {
	const size = 60
	n := newNetwork(t, size, func(c *Config) { c.Buffers = 32 })
	a := n.nodes[0]
	for peer := 2; peer < size; peer++ {
		n.nodes[peer].stuck = true
		a.postPackets(peer, 20)
	}
	n.step(tick)
	require.Zero(t, a.pool.free)

	// With no buffer at all, node 0 still sends, and still receives across a gap.
	drop := true
	n.fate = func(d datagram) []time.Duration {
		if drop && d.from == 1 && d.isData() {
			drop = false
			return lost
		}
		return arrives
	}
	a.postPackets(1, 20)
	n.nodes[1].postPackets(0, 20)
	require.Less(t, n.until(func() bool { return n.delivered(0, 1) && n.delivered(1, 0) }), time.Second)

	for _, d := range n.nodes {
		d.stuck = false
	}
	n.settle()
}

func TestFewStuckPeersLeaveMostOfThePool(t *testing.T) {
	n := newNetwork(t, 5, func(c *Config) { c.Buffers = 1024 })
	for peer := 1; peer < 5; peer++ {
		n.nodes[0].postPackets(peer, 300) // opens the window
	}
	n.settle()
	for peer := 1; peer < 5; peer++ {
		n.nodes[peer].stuck = true
		n.nodes[0].postPackets(peer, 1000)
	}
	n.pass(10*time.Millisecond, tick)
	require.Greater(t, n.nodes[0].pool.free, 512)
}

// pipe hands each datagram straight to another endpoint.
type pipe struct {
	to     *Endpoint
	buffer []byte
}

func (p *pipe) Resolve(int) (Path, error) { return Path{MTU: 4096}, nil }

func (p *pipe) Transmit(_ uint64, header, body []byte) bool {
	if p.buffer = append(append(p.buffer[:0], header...), body...); p.to != nil {
		p.to.Receive(p.buffer)
	}
	return true
}

type discard struct{}

func (discard) Begin(int, *transport.Header, []byte) {}
func (discard) More(int, []byte)                     {}
func (discard) Space(int) []byte                     { return nil }
func (discard) Lost(int, error)                      {}

// exchanger returns a function that takes a message each way between two endpoints.
func exchanger(length int) func() {
	var now time.Duration
	var ends [2]*Endpoint
	var pipes [2]pipe
	for i := range ends {
		config := Config{Self: i, Size: 2, MTU: 4096, Buffers: 1024, Clock: func() time.Duration { return now }}
		ends[i] = New(config, &pipes[i], discard{})
		pipes[1-i].to = ends[i]
	}
	h, payload := transport.Header{Length: uint32(length)}, make([]byte, length)
	return func() {
		for i, e := range ends {
			for progress, done := 0, false; !done; {
				now += time.Microsecond
				progress, done = e.Send(1-i, &h, payload, progress)
				e.Flush()
				e.Tick()
				ends[1-i].Flush()
			}
		}
	}
}

func TestSteadyStateDoesNotAllocate(t *testing.T) {
	for _, length := range []int{8, 100_000} {
		require.Zero(t, testing.AllocsPerRun(2000, exchanger(length)))
	}
}

func BenchmarkRoundTrip(b *testing.B) {
	for _, length := range []int{8, transport.MaxPayload} {
		b.Run(fmt.Sprint(length), func(b *testing.B) {
			exchange := exchanger(length)
			b.SetBytes(int64(2 * length))
			for b.Loop() {
				exchange()
			}
		})
	}
}
