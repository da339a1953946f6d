package transporttest

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func (s *suite) failureChecks(hasRDMA bool) []check {
	checks := []check{
		{"CardsOnFirstUse", s.cardsOnFirstUse},
		{"BadCards", s.badCards},
		{"WrongToken", s.wrongToken},
		{"LossOfIdlePeer", s.lossOfIdlePeer},
		{"LossOfFloodedPeer", s.lossOfFloodedPeer},
		{"LossBeforeContact", s.lossBeforeContact},
		{"BusyPeerIsNotLost", s.busyPeerIsNotLost},
	}
	if hasRDMA {
		checks = append(checks, check{"LossEndsRDMA", s.lossEndsRDMA})
	}
	return checks
}

// AwaitLoss runs the processes until one has lost another, and returns the cause.
func (w *World) AwaitLoss(survivor, victim int) error {
	w.t.Helper()
	losses := w.Processes[survivor].Recorder.Losses
	w.Until("the loss is noticed", func() bool { return losses[victim] != nil })
	return losses[victim]
}

func (s *suite) cardsOnFirstUse(t *testing.T) {
	w := s.sleepyWorld(t, 4)
	w.For(10 * time.Millisecond)
	require.Zero(t, w.CardFetches)
	for range 5 {
		w.Connect(0, 1)
	}
	require.LessOrEqual(t, w.CardFetches, 2)
}

func (s *suite) badCards(t *testing.T) {
	w := s.sleepyWorld(t, 4)
	w.Processes[1].Card = nil
	w.Processes[2].Card = w.Processes[2].Card[:1]
	w.Processes[0].Post(1, 8)
	w.Processes[0].Post(2, 8)
	require.ErrorIs(t, w.AwaitLoss(0, 1), errNoCard)
	require.Error(t, w.AwaitLoss(0, 2))
	w.Processes[1].Exit()
	w.Processes[2].Exit()
	w.Connect(0, 3)
}

// wrongToken lets an outsider pose as process 1. Anything of its that arrived would fail the
// receiver's check, as the true process 1 has posted nothing.
func (s *suite) wrongToken(t *testing.T) {
	w := s.sleepyWorld(t, 2)
	token := w.Token
	token[len(token)-1] ^= 1
	outsider := w.start(1, token)
	outsider.Post(0, 8, 5000)
	for range 50 {
		outsider.Step()
		w.For(10 * time.Millisecond)
	}
	require.False(t, w.Processes[0].Recorder.Unfinished(1))
	outsider.Exit()

	w.Connect(1, 0)
	require.Empty(t, w.Processes[0].Recorder.Losses)
}

func (s *suite) lossOfIdlePeer(t *testing.T) {
	w := s.sleepyWorld(t, 4)
	w.Processes[0].Post(1, 8)
	w.Processes[1].Post(3, 8)
	w.Deliver()
	w.Until("all are drained", func() bool { return w.Processes[0].Drained() && w.Processes[1].Drained() })
	w.Processes[1].Exit()
	require.Error(t, w.AwaitLoss(0, 1), "at the process that only sent")
	require.Error(t, w.AwaitLoss(3, 1), "at the process that only received")
	discardsAndCarriesOn(t, w)
}

func (s *suite) lossOfFloodedPeer(t *testing.T) {
	w := s.sleepyWorld(t, 3)
	w.Connect(0, 1)
	w.Processes[1].Paused = true
	w.Flood(0, 1, 100_000)
	w.Processes[1].Exit()
	require.Error(t, w.AwaitLoss(0, 1))
	discardsAndCarriesOn(t, w)
}

func (s *suite) lossBeforeContact(t *testing.T) {
	w := s.sleepyWorld(t, 3)
	w.Processes[1].Exit()
	w.Processes[0].Post(1, 8)
	require.Error(t, w.AwaitLoss(0, 1))
	discardsAndCarriesOn(t, w)
}

// busyPeerIsNotLost leaves three peers unpolled for longer than a loss may go unnoticed: one idle,
// one flooded, and one that has yet to answer the first contact.
func (s *suite) busyPeerIsNotLost(t *testing.T) {
	w := s.sleepyWorld(t, 4)
	w.Connect(0, 1)
	w.Connect(0, 2)
	for _, p := range w.Processes[1:] {
		p.Paused = true
	}
	w.Flood(0, 2, 100_000)
	w.Processes[0].Post(3, 8)
	for range 12 {
		w.For(s.lossDeadline / 10)
		for _, p := range w.Processes[1:] {
			if s.needsPolling {
				p.Poll()
			}
		}
	}
	for _, p := range w.Processes[1:] {
		p.Paused = false
		p.Post(0, 8)
	}
	w.Deliver()
	for _, p := range w.Processes {
		require.Empty(t, p.Recorder.Losses, "at process %d", p.Self)
	}
}
