package transporttest

import (
	"slices"
	"testing"

	"github.com/weft-hpc/weft/internal/transport"
)

// Message is a whole message.
type Message struct {
	Header  transport.Header
	Payload []byte
}

// Recorder is a Sink that assembles messages and fails its test on any breach of the Sink's contract.
type Recorder struct {
	// SpaceLimit is the most that Space offers at once. With zero, Space returns nil.
	SpaceLimit int

	// OnMessage, if set, gets each message instead of Messages, and recording does not allocate.
	// The payload is valid only during the call.
	OnMessage func(peer int, m Message)

	// OnLost, if set, is called after a loss is recorded.
	OnLost func(peer int)

	Messages map[int][]Message // by peer, in order of arrival
	Losses   map[int]error     // by peer
	InPlace  int               // bytes that the transport put straight into Space

	t       testing.TB
	partial map[int]*assembly
}

// assembly is the message that is arriving from one peer.
type assembly struct {
	Message
	filled int
}

func (a *assembly) unfinished() bool { return a.filled < len(a.Payload) }

// NewRecorder returns an empty Recorder that reports to t.
func NewRecorder(t testing.TB) *Recorder {
	return &Recorder{
		Messages: map[int][]Message{},
		Losses:   map[int]error{},
		t:        t,
		partial:  map[int]*assembly{},
	}
}

// Begin implements transport.Sink.
func (r *Recorder) Begin(peer int, h *transport.Header, data []byte) {
	if r.partial[peer] == nil {
		r.partial[peer] = &assembly{}
	}
	a := r.partial[peer]
	if a.unfinished() {
		r.t.Fatalf("Begin from %d with %d of the last message's %d bytes delivered", peer, a.filled, len(a.Payload))
	}
	if h.Length > transport.MaxPayload {
		r.t.Fatalf("Begin from %d with the length %d, above MaxPayload", peer, h.Length)
	}
	a.Header, a.filled = *h, 0
	a.Payload = slices.Grow(a.Payload[:0], int(h.Length))[:h.Length]
	r.fill(peer, a, data)
}

// More implements transport.Sink.
func (r *Recorder) More(peer int, data []byte) {
	r.fill(peer, r.arriving(peer, "More"), data)
}

// Space implements transport.Sink.
func (r *Recorder) Space(peer int) []byte {
	a := r.arriving(peer, "Space")
	if r.SpaceLimit == 0 {
		return nil
	}
	end := min(a.filled+r.SpaceLimit, len(a.Payload))
	return a.Payload[a.filled:end:end]
}

// Lost implements transport.Sink.
func (r *Recorder) Lost(peer int, cause error) {
	if cause == nil {
		r.t.Fatalf("%d was lost without a cause", peer)
	}
	if earlier := r.Losses[peer]; earlier != nil {
		r.t.Fatalf("%d was lost twice: %v, then %v", peer, earlier, cause)
	}
	r.Losses[peer] = cause
	if r.OnLost != nil {
		r.OnLost(peer)
	}
}

// Unfinished reports whether a message from peer has begun and not ended.
func (r *Recorder) Unfinished(peer int) bool {
	return r.partial[peer] != nil && r.partial[peer].unfinished()
}

func (r *Recorder) arriving(peer int, call string) *assembly {
	if !r.Unfinished(peer) {
		r.t.Fatalf("%s for %d, which has no unfinished message", call, peer)
	}
	return r.partial[peer]
}

func (r *Recorder) fill(peer int, a *assembly, data []byte) {
	rest := a.Payload[a.filled:]
	switch {
	case r.Losses[peer] != nil:
		r.t.Fatalf("data from %d after its loss: %v", peer, r.Losses[peer])
	case len(data) > len(rest):
		r.t.Fatalf("%d bytes from %d where the message lacks only %d", len(data), peer, len(rest))
	case len(data) > 0 && &data[0] == &rest[0]:
		r.InPlace += len(data)
	default:
		copy(rest, data)
	}
	a.filled += len(data)

	switch {
	case a.unfinished():
	case r.OnMessage != nil:
		r.OnMessage(peer, a.Message)
	default:
		r.Messages[peer] = append(r.Messages[peer], Message{a.Header, slices.Clone(a.Payload)})
	}
}
