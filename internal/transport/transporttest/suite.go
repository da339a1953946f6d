// Package transporttest checks that a transport keeps the contract of package transport.
//
// Run is the whole suite. World, Process and Recorder are its parts, for a transport's own tests.
package transporttest

import (
	"os"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weft-hpc/weft/internal/transport"
)

// Option adapts the suite to a transport.
type Option func(*suite)

// LossDeadline declares that the transport under test is set to notice a loss within d rather than
// transport.LossDeadline. The suite lasts a little longer than this.
func LossDeadline(d time.Duration) Option { return func(s *suite) { s.lossDeadline = d } }

// NeedsPolling is for a transport that cannot tell a peer that is never polled from a dead one, and
// so relies on the core's promise of a Poll every second.
func NeedsPolling() Option { return func(s *suite) { s.needsPolling = true } }

type suite struct {
	open         Opener
	lossDeadline time.Duration
	needsPolling bool
}

type check struct {
	name string
	run  func(*testing.T)
}

// Run tests the transport that open starts, and its RDMA capability if it has that. It counts the
// process's allocations and descriptors, so nothing else may run meanwhile.
func Run(t *testing.T, open Opener, options ...Option) {
	s := &suite{open: open, lossDeadline: transport.LossDeadline}
	for _, option := range options {
		option(s)
	}

	var hasRDMA bool
	t.Run("Traits", func(t *testing.T) {
		p := s.world(t, 2).Processes[0]
		require.NotEmpty(t, p.Traits().Name)
		require.Positive(t, p.Traits().EagerLimit)
		require.LessOrEqual(t, p.Traits().EagerLimit, transport.MaxPayload)
		require.True(t, p.Drained())
		_, hasRDMA = p.Transport.(transport.RDMA)
	})

	checks := s.messageChecks()
	if hasRDMA {
		checks = append(checks, s.rdmaChecks()...)
	}
	for _, c := range append(checks, check{"CloseReleasesEverything", s.closeReleasesEverything}) {
		t.Run(c.name, c.run)
	}

	// These mostly wait for time to pass, so they do it together.
	var waiting sync.WaitGroup
	for _, c := range s.failureChecks(hasRDMA) {
		waiting.Go(func() { t.Run(c.name, c.run) })
	}
	waiting.Wait()
}

func (s *suite) world(t *testing.T, size int) *World { return NewWorld(t, size, s.open) }

func (s *suite) sleepyWorld(t *testing.T, size int) *World {
	w := s.world(t, size)
	w.Sleepy = true
	return w
}

func (s *suite) closeReleasesEverything(t *testing.T) {
	descriptors := func() int {
		entries, err := os.ReadDir("/proc/self/fd")
		require.NoError(t, err)
		return len(entries)
	}
	use := func(t *testing.T) {
		w := s.world(t, 3)
		w.Connect(0, 1)
		w.Processes[0].Post(1, transport.MaxPayload)
		w.Processes[0].Post(2, 1)
		w.Processes[0].Step()
	}
	t.Run("First", use) // which may start what a process keeps for good, such as Go's poller
	descriptorsBefore, goroutinesBefore := descriptors(), runtime.NumGoroutine()
	t.Run("Second", use)
	require.LessOrEqual(t, descriptors(), descriptorsBefore)
	for start := time.Now(); runtime.NumGoroutine() > goroutinesBefore; time.Sleep(time.Millisecond) {
		require.Less(t, time.Since(start), Timeout, "a goroutine outlives Close")
	}
}
