package reliable

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/weft-hpc/weft/internal/transport"
)

func TestSlightReorderingRepeatsNothing(t *testing.T) {
	n := newNetwork(t, 2)
	n.fate = once([]time.Duration{3 * tick}, 0)
	n.nodes[0].postPackets(1, reorderLimit)
	n.settle()
	require.Zero(t, n.nodes[0].Counters().Retransmissions)
}

func TestReversedWindowsArriveInOrder(t *testing.T) {
	n := newNetwork(t, 2)
	n.nodes[0].postPackets(1, 100)
	n.until(func() bool {
		slices.Reverse(n.transit)
		return n.nodes[0].idle()
	})
	n.settle()
}

func TestDuplicatesAreDropped(t *testing.T) {
	n := newNetwork(t, 2)
	n.fate = func(datagram) []time.Duration { return []time.Duration{0, 0, 10 * time.Millisecond} }
	n.nodes[0].postPackets(1, 40)
	n.pass(50*time.Millisecond, tick)
	n.settle()
	require.EqualValues(t, 80, n.nodes[1].Counters().Duplicates)
}

func TestLostAcknowledgementIsRepeated(t *testing.T) {
	n := newNetwork(t, 2)
	n.fate = func(d datagram) []time.Duration {
		if d.from == 1 && n.now < 100*time.Millisecond {
			return lost
		}
		return arrives
	}
	n.nodes[0].post(1, 8)
	n.settle()
	require.NotZero(t, n.nodes[1].Counters().Duplicates)
}

// firstPacket returns what node 0 of a network first sends to a peer.
func firstPacket(t require.TestingT, peer int, adjust ...func(*Config)) []byte {
	n := newNetwork(t, 3, adjust...)
	n.nodes[0].post(peer, 8)
	n.step(tick)
	return n.sent[0].bytes
}

func TestForeignPacketsLeaveNoTrace(t *testing.T) {
	good := firstPacket(t, 1)
	changed := func(at int, to byte) []byte {
		b := slices.Clone(good)
		b[at] = to
		return b
	}
	for name, b := range map[string][]byte{
		"empty":            nil,
		"cut short":        good[:HeaderSize-1],
		"over the MTU":     append(slices.Clone(good), make([]byte, testMTU)...),
		"another version":  changed(0, transport.WireVersion+1),
		"unknown flag":     changed(1, 0x80),
		"another source":   changed(6, 2),
		"no such source":   changed(9, 0xff),
		"no tag":           slices.Concat(good[:26], make([]byte, 8), good[HeaderSize:]),
		"another token":    firstPacket(t, 1, func(c *Config) { c.Token[31] = 1 }),
		"an earlier job":   firstPacket(t, 1, func(c *Config) { c.Nonce += 50 }),
		"another receiver": firstPacket(t, 2),
	} {
		t.Run(name, func(t *testing.T) {
			d := newNetwork(t, 3).nodes[1]
			require.False(t, d.Receive(b))
			require.Equal(t, make([]*peer, 3), d.peers)
			require.True(t, d.Receive(good))
			require.False(t, d.Receive(b))
			require.Len(t, d.got[0], 1)
			require.Equal(t, Counters{Foreign: 2}, d.Counters())
		})
	}
}

func TestAcknowledgementOfTheUnsentIsIgnored(t *testing.T) {
	n := newNetwork(t, 2)
	a := n.nodes[0]
	a.post(1, 8)
	n.step(tick)
	var b [HeaderSize]byte
	(&header{source: 1, expected: firstSequence + 2, tag: a.peers[1].tagIn}).encode(&b)
	require.False(t, a.Receive(b[:]))
	require.False(t, a.Drained())
}

func TestMalformedStreamLosesThePeer(t *testing.T) {
	good := firstPacket(t, 1)
	tooLong := slices.Clone(good)
	(&transport.Header{Length: transport.MaxPayload + 1}).Encode(tooLong[HeaderSize:])
	for _, b := range [][]byte{good[:HeaderSize+5], tooLong} {
		d := newNetwork(t, 3).nodes[1]
		d.Receive(b)
		require.True(t, d.Tick())
		require.ErrorIs(t, d.losses[0], ErrProtocol)
		require.Empty(t, d.got)
	}
}

func TestSinkMayDropThePeerThatItHearsFrom(t *testing.T) {
	n := newNetwork(t, 2)
	b := n.nodes[1]
	n.fate = once([]time.Duration{2 * tick}, 0)
	n.nodes[0].postPackets(1, 6)
	b.postPackets(0, 100)
	b.onBegin = func(peer int) {
		if len(b.got[0]) == 2 {
			b.Drop(peer)
		}
	}
	n.pass(10*time.Millisecond, tick)
	require.Len(t, b.got[0], 2)
	require.True(t, b.idle())
	require.Equal(t, b.config.Buffers, b.pool.free)
	require.Empty(t, b.losses)
}

func TestRandomFaults(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		size := rapid.IntRange(2, 4).Draw(t, "size")
		buffers := rapid.SampledFrom([]int{0, 1, 9, 64, 1024}).Draw(t, "buffers")
		loss := rapid.Float64Range(0, 0.25).Draw(t, "loss")
		repeat := rapid.Float64Range(0, 0.3).Draw(t, "repeat")
		jitter := rapid.Int64Range(1, int64(3*time.Millisecond)).Draw(t, "jitter")
		random := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
		n := newNetwork(t, size, func(c *Config) { c.Buffers, c.MTU = buffers, MinMTU<<random.IntN(4) })
		n.fate = func(datagram) (copies []time.Duration) {
			for more := random.Float64() >= loss; more; more = random.Float64() < repeat {
				copies = append(copies, time.Duration(random.Int64N(jitter)))
			}
			return copies
		}
		for range 60 {
			from := random.IntN(size)
			d := n.nodes[from]
			d.post((from+1+random.IntN(size-1))%size, random.IntN(1<<random.IntN(15)))
			d.room, d.stuck = 1+random.IntN(50), random.IntN(4) == 0
			n.pass(time.Duration(random.IntN(10))*tick, tick)
		}
		for _, d := range n.nodes {
			d.stuck = false
		}
		n.settle()
	})
}

// FuzzReceive feeds an endpoint in mid-conversation a series of datagrams, each preceded by its
// length. They bear the right tag if the length is odd, so that the fuzzer gets past it.
func FuzzReceive(f *testing.F) {
	good := append(firstPacket(f, 1), 0)
	early := slices.Clone(good)
	early[10] += 2
	f.Add(slices.Concat([]byte{byte(len(good))}, good))
	f.Add(slices.Concat([]byte{byte(len(early))}, early, []byte{byte(len(good) - 1)}, good))
	f.Fuzz(func(t *testing.T, script []byte) {
		n := newNetwork(t, 2, func(c *Config) { c.Buffers = 32 })
		n.nodes[0].stuck = true
		d := n.nodes[1]
		d.postPackets(0, 12)
		n.step(tick)
		for len(script) > 0 {
			length := min(int(script[0]), len(script)-1)
			b := slices.Clone(script[1 : 1+length])
			script = script[1+length:]
			if h, _, ok := parse(b); ok {
				var again [HeaderSize]byte
				h.encode(&again)
				require.Equal(t, b[:HeaderSize], again[:])
				if length%2 == 1 {
					h.source, h.tag = 0, d.peers[0].tagIn
					h.encode((*[HeaderSize]byte)(b))
				}
			}
			d.inbox = append(d.inbox, b)
			n.step(5 * time.Millisecond)
		}
		for _, message := range d.got[0] {
			var h transport.Header
			h.Decode(message)
			require.LessOrEqual(t, len(message)-transport.HeaderSize, int(h.Length))
		}
		d.Drop(0)
		require.True(t, d.Drained())
		require.Equal(t, 32, d.pool.free)
	})
}
