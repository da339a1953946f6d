package window

import (
	"cmp"
	"maps"
	"slices"

	"github.com/weft-hpc/weft/internal/core"
	"github.com/weft-hpc/weft/internal/pool"
	"github.com/weft-hpc/weft/internal/transport"
)

// Service holds a process's windows, and is their part of its engine.
type Service struct {
	engine    *core.Engine
	windows   map[uint64]*Window
	recent    *Window                  // of those, or nil
	exposures map[exposureID]*exposure // those that it serves: its own, or in a ghost its ranks'

	unsealed   []*target // may have an open batch
	watches    []watch
	replies    map[uint64]*reply
	nextNumber uint64

	standing
	shelf shelf

	parcels   pool.List[parcel]
	spare     pool.List[reply]
	cardWaits pool.List[cardWait]
	steps     []step
	results   []byte
	image     image
}

type exposureID struct {
	window uint64
	rank   int
}

// Install is the core.Extension that gives an engine windows.
func Install(e *core.Engine) error {
	e.SetService(&Service{
		engine: e, windows: map[uint64]*Window{}, exposures: map[exposureID]*exposure{}, replies: map[uint64]*reply{},
	})
	return nil
}

// window looks up a window. Messages mostly come in runs for one, which spares the map.
func (s *Service) window(context uint64) *Window {
	if s.recent == nil || s.recent.comm.Context() != context {
		s.recent = s.windows[context]
	}
	return s.recent
}

func (s *Service) exposure(id exposureID) *exposure {
	if w := s.window(id.window); w != nil && id.rank == w.comm.Rank() {
		return w.own
	}
	return s.exposures[id]
}

// opened has the next poll send a batch that nobody flushes.
func (s *Service) opened(t *target) {
	if !t.unsealed {
		t.unsealed = true
		s.unsealed = append(s.unsealed, t)
	}
	s.engine.SetServiceBusy(true)
}

// Poll implements core.Service.
func (s *Service) Poll() bool {
	worked := s.pollOffer()
	if len(s.watches) > 0 && s.pollWatches() {
		worked = true
	}
	// A batch goes on filling while an earlier one is on its way.
	for i := 0; i < len(s.unsealed); i++ {
		t := s.unsealed[i]
		if t.open != nil && t.unacked.Len() > 0 {
			continue
		}
		last := len(s.unsealed) - 1
		s.unsealed[i], s.unsealed[last] = s.unsealed[last], nil
		s.unsealed, t.unsealed = s.unsealed[:last], false
		i--
		if t.open != nil {
			t.seal()
			t.launch()
			worked = true
		}
	}
	s.engine.SetServiceBusy(s.polls > 0 || len(s.watches) > 0 || len(s.unsealed) > 0)
	return worked
}

// Lost implements core.Service.
func (s *Service) Lost(process int, err error) {
	is := func(other int) bool { return process < 0 || other == process }
	for _, w := range s.windows {
		if process < 0 {
			w.closed.Store(true)
		}
		for rank := range w.targets {
			t := w.targets[rank].Load()
			if t == nil || !is(t.process) && !is(t.ghost) {
				continue
			}
			t.fail(err)
			// What a live executor was sent, it still answers, and may still be writing results for.
			if is(t.route) {
				t.abandon(err)
			}
		}
		if broken := w.comm.Broken(); broken != nil || process < 0 {
			s.abandonWaits(w, cmp.Or(broken, err))
		}
	}
	for number, r := range s.replies {
		if is(r.process) {
			delete(s.replies, number)
			r.end(err)
		}
	}
}

// Close implements core.Service.
func (s *Service) Close() {
	s.engine.Enter()
	windows := slices.Collect(maps.Values(s.windows))
	s.engine.Leave()
	for _, w := range windows {
		_ = w.Close() // the program did not wait to hear of its errors
	}
}

// Stop implements core.Service.
func (s *Service) Stop() {
	for _, w := range s.windows {
		w.conceal()
	}
	clear(s.windows)
	s.recent = nil
	s.watches = nil
}

// detach unmaps an exposure of a window that every rank has closed, and tells its owner.
func (s *Service) detach(x *exposure, window uint64) {
	s.watches = slices.DeleteFunc(s.watches, func(w watch) bool { return w.exposure == x })
	if x.process != s.engine.Job.Rank {
		x.unmap()
		s.engine.Post(x.process, transport.Header{Kind: kindDetached, Context: window, B: uint64(x.place)}, nil, nil)
	}
}

// A reply is awaited from another process: a ghost's word that it has an exposure, or a lock's grant.
type reply struct {
	process int
	op      *core.Op // nil once abandoned
	locked  *target
	shared  bool
}

func (s *Service) newReply(awaited reply) (core.Request, uint64) {
	if err := s.engine.Failure(awaited.process); err != nil {
		return core.Failed(err), 0
	}
	r := s.spare.Get()
	*r = awaited
	s.nextNumber++
	s.replies[s.nextNumber], r.op = r, s.engine.NewOp()
	return r.op.Request(), s.nextNumber
}

func (r *reply) end(err error) {
	if r.op != nil {
		r.op.End(err)
		r.op = nil
	}
}
