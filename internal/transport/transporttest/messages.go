package transporttest

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weft-hpc/weft/internal/transport"
)

// bufferLimit is more than any transport should hold for a peer that is not listening.
const bufferLimit = 32 << 20

func (s *suite) messageChecks() []check {
	return []check{
		{"Sizes", s.sizes},
		{"Space", s.space},
		{"Order", func(t *testing.T) { mixedTraffic(s.world(t, 3)) }},
		{"OrderAsleep", func(t *testing.T) { mixedTraffic(s.sleepyWorld(t, 3)) }},
		{"SimultaneousFirstContact", s.simultaneousFirstContact},
		{"BackPressure", func(t *testing.T) { backPressure(t, s.world(t, 3), 50_000) }},
		{"BackPressureAsleep", func(t *testing.T) { backPressure(t, s.sleepyWorld(t, 3), 1000) }},
		{"ReplyFromSink", func(t *testing.T) { replyFromSink(s.world(t, 2)) }},
		{"ReplyFromSinkAsleep", func(t *testing.T) { replyFromSink(s.sleepyWorld(t, 2)) }},
		{"ArrivalBeforeArm", s.arrivalBeforeArm},
		{"IdleStaysAsleep", s.idleStaysAsleep},
		{"Drained", s.drained},
		{"DropFromSink", s.dropFromSink},
		{"DropInMidMessage", s.dropInMidMessage},
		{"NoAllocations", s.noAllocations},
	}
}

// boundaries lists the sizes at which a payload, alone or with headers, meets a likely limit.
func boundaries(eagerLimit int) []int {
	const longestHeaders, longestPacket = 3 * transport.HeaderSize, 8192
	sizes := []int{eagerLimit - 1, eagerLimit, eagerLimit + 1}
	for limit := 64; limit <= transport.MaxPayload; limit *= 2 {
		sizes = append(sizes, limit-transport.HeaderSize, limit-transport.HeaderSize+1, limit-1, limit, limit+1)
		for below := 0; limit <= longestPacket && below <= longestHeaders; below++ {
			sizes = append(sizes, limit-below)
		}
	}
	slices.Sort(sizes)
	return slices.DeleteFunc(slices.Compact(sizes), func(n int) bool { return n < 0 || n > transport.MaxPayload })
}

func (s *suite) sizes(t *testing.T) {
	w := s.world(t, 2)
	sizes := boundaries(w.Processes[0].Traits().EagerLimit)
	for _, size := range sizes {
		w.Processes[0].Post(1, size)
		w.Deliver()
	}
	w.Processes[1].Post(0, sizes...)
	w.Deliver()
}

func (s *suite) space(t *testing.T) {
	w := s.world(t, 2)
	for _, limit := range []int{0, 7, 1000, 100_000} {
		w.Processes[1].Recorder.SpaceLimit = limit
		w.Processes[0].Post(1, 5000, 0, 300_000, 1, 70_000)
		w.Deliver()
	}
}

// randomSizes favours small messages, so that many are in flight together with a few large ones.
func randomSizes(random *rand.Rand, count int) []int {
	sizes := make([]int, count)
	for i := range sizes {
		sizes[i] = random.IntN(1 << random.IntN(11))
		if random.IntN(20) == 0 {
			sizes[i] = random.IntN(1 << 17)
		}
	}
	return sizes
}

func mixedTraffic(w *World) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 8 {
		for _, p := range w.Processes {
			for peer := range w.Processes {
				if peer != p.Self {
					p.Post(peer, randomSizes(random, random.IntN(100))...)
				}
			}
		}
		w.Deliver()
	}
}

// simultaneousFirstContact lets the processes meet in a different interleaving each time.
func (s *suite) simultaneousFirstContact(t *testing.T) {
	const size = 4
	for seed := range uint64(10) {
		random := rand.New(rand.NewPCG(seed, 3))
		w := s.world(t, size)
		for _, pair := range random.Perm(size * size) {
			if from, to := pair/size, pair%size; from != to {
				w.Processes[from].Post(to, randomSizes(random, 3)...)
				w.Processes[from].Flush()
			}
			for range random.Uint64N(seed + 1) {
				w.Processes[random.IntN(size)].Step()
			}
		}
		for from, p := range w.Processes {
			p.Post((from+1)%size, randomSizes(random, 10)...)
		}
		w.Sleepy = seed%2 == 1
		w.Deliver()
		for _, p := range w.Processes {
			require.Empty(t, p.Recorder.Losses, "seed %d", seed)
		}
		for _, p := range w.Processes {
			p.Exit()
		}
	}
}

// Flood posts messages of one size to a paused peer until the transport refuses them for a while.
func (w *World) Flood(from, to, size int) {
	w.t.Helper()
	p := w.Processes[from]
	for total := 0; p.Backlog(to) == 0; w.For(20 * time.Millisecond) {
		for ; p.Backlog(to) == 0; total += size + transport.HeaderSize {
			require.Less(w.t, total, bufferLimit, "the transport never pushes back")
			p.Post(to, size)
		}
	}
}

func backPressure(t *testing.T, w *World, size int) {
	sender, receiver := w.Processes[0], w.Processes[1]
	for range 2 { // before the first contact, and after
		receiver.Paused = true
		w.Flood(0, 1, size)
		sender.Post(1, size, 0, size)
		w.Connect(0, 2) // a full path holds up no other

		receiver.Paused, sender.Paused = false, true
		receiver.Post(0, transport.MaxPayload, size)
		w.For(20 * time.Millisecond)
		sender.Paused = false
		w.Deliver()
	}
	require.Empty(t, sender.Recorder.Losses)
	require.Empty(t, receiver.Recorder.Losses)
}

func replyFromSink(w *World) {
	const exchanges = 200
	for _, p := range w.Processes {
		p.OnReceive = func(peer int) {
			if n := p.Received(peer); n < exchanges {
				p.Post(peer, n*n/4)
			}
			if p.Self == 0 {
				p.Flush()
			}
		}
	}
	w.Processes[0].Post(1, 8)
	w.Until("the exchange has ended", func() bool { return w.Processes[1].Received(0) == exchanges })
}

// arrivalBeforeArm sends in the gap between the receiver's last Poll and its Arm.
func (s *suite) arrivalBeforeArm(t *testing.T) {
	w := s.world(t, 2)
	w.Connect(0, 1)
	sender, receiver := w.Processes[0], w.Processes[1]
	for range 20 {
		w.Sleepy = false
		w.For(time.Millisecond)
		sender.Post(1, 8)
		sender.Flush()
		time.Sleep(time.Millisecond)
		within, ready := receiver.Arm()
		receiver.asleep, receiver.due = !ready, time.Time{}
		if within > 0 {
			receiver.due = time.Now().Add(within)
		}
		w.Sleepy = true
		w.Deliver()
	}
}

func (s *suite) idleStaysAsleep(t *testing.T) {
	w := s.sleepyWorld(t, 2)
	w.Connect(0, 1)
	w.Until("both are drained", func() bool { return w.Processes[0].Drained() && w.Processes[1].Drained() })
	descriptor := w.Processes[0].Descriptor()
	w.Wakes = 0
	w.For(300 * time.Millisecond)
	require.Less(t, w.Wakes, 50, "idle processes keep waking")
	require.Equal(t, descriptor, w.Processes[0].Descriptor())
	w.Connect(1, 0)
}

// drained exits as early as Drained allows, with a message from the receiver left unread.
func (s *suite) drained(t *testing.T) {
	for i, sizes := range [][]int{{8}, {0, 100, 3000}, {transport.MaxPayload, 8}, {8, transport.MaxPayload}} {
		w := s.sleepyWorld(t, 2)
		sender, receiver := w.Processes[0], w.Processes[1]
		if i%2 == 1 {
			w.Connect(0, 1)
		}
		want := receiver.Received(0) + len(sizes)
		sender.Post(1, sizes...)
		sender.Flush()
		w.Until("the sender is drained", func() bool { return sender.Backlog(1) == 0 && sender.Drained() })
		if i%2 == 1 {
			receiver.Post(0, 8)
			receiver.Flush()
		}
		sender.Exit()
		w.Until("the messages have arrived", func() bool { return receiver.Received(0) == want })
		receiver.Exit()
	}
}

func (s *suite) dropFromSink(t *testing.T) {
	w := s.world(t, 3)
	w.Connect(0, 1)
	p := w.Processes[0]
	before := p.Received(1)
	p.OnReceive = func(peer int) {
		if peer == 1 {
			p.Drop(peer)
		}
	}
	w.Processes[1].Post(0, 8, 8, 8, 100_000)
	w.Until("one message has arrived", func() bool { return p.Received(1) > before })
	w.For(50 * time.Millisecond)
	require.Equal(t, before+1, p.Received(1), "messages arrive from a dropped peer")
	require.False(t, p.Recorder.Unfinished(1), "a message begins from a dropped peer")
	discardsAndCarriesOn(t, w)
}

func (s *suite) dropInMidMessage(t *testing.T) {
	w := s.world(t, 3)
	w.Connect(0, 1)
	w.Processes[1].Paused = true
	w.Flood(0, 1, 300_001)
	w.Processes[0].Drop(1)
	discardsAndCarriesOn(t, w)
}

// discardsAndCarriesOn checks process 0 after it has dropped process 1.
func discardsAndCarriesOn(t *testing.T, w *World) {
	p := w.Processes[0]
	w.Processes[1].Exit()
	p.Post(1, 8, transport.MaxPayload, transport.MaxPayload)
	require.Zero(t, p.Backlog(1), "messages for a dropped peer are refused")
	w.Connect(0, 2)
	w.Until("the survivor is drained", p.Drained)
}

func (s *suite) noAllocations(t *testing.T) {
	w := s.world(t, 2)
	w.Connect(0, 1)
	a, b := w.Processes[0], w.Processes[1]
	arrived := 0
	a.Recorder.OnMessage = func(int, Message) { arrived++ }
	b.Recorder.OnMessage = a.Recorder.OnMessage

	for _, size := range []int{8, 2000, 100_000} {
		m := pattern(0, 0, 0, size)
		deadline := time.Now().Add(Timeout)
		transfer := func(from, to *Process) {
			want := arrived + 1
			for progress, done := 0, false; arrived < want; {
				if !done {
					progress, done = from.Send(to.Self, &m.Header, m.Payload, progress)
				}
				from.Poll()
				to.Poll()
				if time.Now().After(deadline) {
					t.Fatalf("a message of %d bytes never arrived", size)
				}
			}
			to.Arm()
		}
		roundTrip := func() {
			transfer(a, b)
			b.Poll()
			transfer(b, a)
			a.Poll()
		}
		for range 20 {
			roundTrip()
		}
		// A transport may connect anew once the traffic has gone on for a while.
		allocations := testing.AllocsPerRun(20, roundTrip)
		for tries := 0; allocations > 0 && tries < 5; tries++ {
			allocations = testing.AllocsPerRun(20, roundTrip)
		}
		require.Zero(t, allocations, "allocations in a round trip of %d bytes", size)
	}
}
