package hybrid

import "github.com/weft-hpc/weft/internal/transport"

// relay is the part of a Sink that is the same for both paths.
type relay struct{ t *Transport }

func (r relay) More(id int, data []byte) { r.t.sink.More(id, data) }
func (r relay) Space(id int) []byte      { return r.t.sink.Space(id) }
func (r relay) Lost(id int, cause error) { r.t.losses = append(r.t.losses, loss{id, cause}) }

type udSink struct{ relay }

func (s udSink) Begin(id int, h *transport.Header, data []byte) {
	if mark := &s.t.signal; h.Context == mark.Context && h.A == mark.A && h.B == mark.B {
		s.t.hear(id, signal(h.Kind))
		return
	}
	s.t.used(id, int(h.Length))
	s.t.sink.Begin(id, h, data)
}

type rcSink struct{ relay }

func (s rcSink) Begin(id int, h *transport.Header, data []byte) {
	s.t.touch(id)
	s.t.sink.Begin(id, h, data)
}
