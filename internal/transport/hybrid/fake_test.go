//go:build !rdma

package hybrid

import (
	"errors"
	"math/rand/v2"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weft-hpc/weft/internal/transport"
)

// A fake path takes so many pieces for a peer, of so many bytes each.
const (
	fakeWindow = 6
	fakePiece  = 100
)

// medium is one path between the processes of a model. It keeps order, and delays at random.
type medium struct {
	random *rand.Rand
	speed  float64 // the chance that the next piece has arrived
	queues map[[2]int][]piece
	ends   []*fake

	connected map[[2]int]bool // by ordered pair; false while connecting
	messages  int
}

type piece struct {
	header *transport.Header // nil but on the first
	data   []byte
}

// fake is one end of a medium, in the part of ud or of rc.
type fake struct {
	transport.Transport // panics on what the switching logic has no need of
	transport.RDMA
	transport.Multicast

	*medium
	self    int
	sink    transport.Sink
	dropped map[int]bool
	losing  []int
	pending map[int][]transport.Completion
}

var errFakeLoss = errors.New("lost")

func pair(a, b int) [2]int { return [2]int{min(a, b), max(a, b)} }

func (f *fake) Send(peer int, h *transport.Header, payload []byte, progress int) (int, bool) {
	route := [2]int{f.self, peer}
	if f.connected != nil {
		if f.Connect(peer); !f.Connected(peer) {
			return progress, false
		}
	}
	for len(f.queues[route]) < fakeWindow {
		p := piece{data: append([]byte(nil), payload[progress:min(progress+fakePiece, len(payload))]...)}
		if progress == 0 {
			p.header = new(*h)
			f.messages++
		}
		f.queues[route] = append(f.queues[route], p)
		if progress += len(p.data); progress == len(payload) {
			return progress, true
		}
	}
	return progress, false
}

func (f *fake) Poll() bool {
	for peer := range f.ends {
		route := [2]int{peer, f.self}
		if _, dialled := f.connected[pair(peer, f.self)]; dialled && f.random.Float64() < f.speed {
			f.connected[pair(peer, f.self)] = true
			for _, done := range f.pending[peer] {
				done.Complete(nil)
			}
			delete(f.pending, peer)
		}
		for len(f.queues[route]) > 0 && f.random.Float64() < f.speed {
			p := f.queues[route][0]
			f.queues[route] = f.queues[route][1:]
			switch {
			case f.dropped[peer]:
			case p.header != nil:
				f.sink.Begin(peer, p.header, p.data)
			default:
				f.sink.More(peer, p.data)
			}
		}
	}
	for _, peer := range f.losing {
		f.sink.Lost(peer, errFakeLoss)
	}
	f.losing = nil
	return true
}

func (f *fake) Write(peer int, _ []byte, _ transport.Remote, done transport.Completion) {
	f.Connect(peer)
	f.pending[peer] = append(f.pending[peer], done)
}

func (f *fake) Flush()                  {}
func (f *fake) Drop(peer int)           { f.dropped[peer] = true }
func (f *fake) Delivered(peer int) bool { return len(f.queues[[2]int{f.self, peer}]) == 0 }
func (f *fake) Quiet(peer int) bool     { return f.Delivered(peer) && len(f.pending[peer]) == 0 }
func (f *fake) Connected(peer int) bool { return f.connected[pair(f.self, peer)] }
func (f *fake) Connect(peer int)        { f.connected[pair(f.self, peer)] = f.Connected(peer) }

func (f *fake) Disconnect(peer int) {
	if len(f.pending[peer]) == 0 && len(f.ends[peer].pending[f.self]) == 0 {
		delete(f.connected, pair(f.self, peer))
	}
}

// model is a job of hybrid transports on fakes.
type model struct {
	t         require.TestingT
	now       time.Duration
	ud, rc    *medium
	processes []*process
}

// process checks that each peer's messages arrive whole and in turn.
type process struct {
	*Transport
	t        require.TestingT
	backlog  [][]int // lengths, by peer
	progress []int
	sent     []uint64
	received []uint64
	missing  []int // bytes of the message that is arriving
	lost     []int
}

func newModel(t require.TestingT, size int, policy policy, seed uint64) *model {
	random := rand.New(rand.NewPCG(seed, 1))
	m := &model{
		t:  t,
		ud: &medium{random: random, speed: 1, queues: map[[2]int][]piece{}},
		rc: &medium{random: random, speed: 1, queues: map[[2]int][]piece{}, connected: map[[2]int]bool{}},
	}
	end := func(on *medium, sink transport.Sink) *fake {
		f := &fake{medium: on, self: len(on.ends), sink: sink, dropped: map[int]bool{}, pending: map[int][]transport.Completion{}}
		on.ends = append(on.ends, f)
		return f
	}
	for self := range size {
		p := &process{
			t: t, backlog: make([][]int, size), progress: make([]int, size), missing: make([]int, size),
			sent: make([]uint64, size), received: make([]uint64, size),
		}
		p.Transport = newTransport(transport.Job{Self: self, Size: size}, p, policy, func() time.Duration { return m.now })
		p.ud, p.rc = end(m.ud, udSink{relay{p.Transport}}), end(m.rc, rcSink{relay{p.Transport}})
		m.processes = append(m.processes, p)
	}
	return m
}

func (p *process) Begin(peer int, h *transport.Header, data []byte) {
	require.Zero(p.t, p.missing[peer], "a message began inside another")
	require.Equal(p.t, p.received[peer], h.A, "out of order")
	p.received[peer]++
	p.missing[peer] = int(h.Length) - len(data)
}

func (p *process) More(peer int, data []byte) {
	p.missing[peer] -= len(data)
	require.GreaterOrEqual(p.t, p.missing[peer], 0)
}

func (p *process) Space(int) []byte       { return nil }
func (p *process) Lost(peer int, _ error) { p.lost = append(p.lost, peer) }

func (p *process) post(peer, count, length int) {
	for range count {
		p.backlog[peer] = append(p.backlog[peer], length)
	}
}

func (p *process) step() {
	p.Poll()
	for peer := range p.backlog {
		for done := true; done && len(p.backlog[peer]) > 0; {
			length := p.backlog[peer][0]
			// Kinds that signals use too must pass as messages.
			h := transport.Header{Kind: uint8(p.sent[peer] % 6), Length: uint32(length), A: p.sent[peer]}
			if p.progress[peer], done = p.Send(peer, &h, make([]byte, length), p.progress[peer]); done {
				p.backlog[peer], p.progress[peer] = p.backlog[peer][1:], 0
				p.sent[peer]++
			}
		}
	}
	require.LessOrEqual(p.t, len(p.links), p.policy.links)
}

// settle runs until every message has arrived and every link is either up at both ends or gone.
func (m *model) settle() {
	for round := 0; !m.settled() || round < 2; round++ {
		require.Less(m.t, round, 100_000, "the model is stuck")
		for _, p := range m.processes {
			p.step()
		}
	}
	for _, p := range m.processes {
		for peer, q := range m.processes {
			require.Equal(m.t, p.Direct(peer), q.Direct(p.self))
		}
	}
}

func (m *model) settled() bool {
	for _, p := range m.processes {
		for peer, q := range m.processes {
			if len(p.backlog[peer]) > 0 || len(p.changing) > 0 || q.received[p.self] != p.sent[peer] ||
				!p.ud.Delivered(peer) || !p.rc.Quiet(peer) {
				return false
			}
		}
	}
	return true
}

// talk sends so many short messages and settles.
func (m *model) talk(from, to, count int) {
	m.processes[from].post(to, count, 8)
	m.settle()
}
