package core

import (
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weft-hpc/weft/internal/match"
)

// Operations keep no time. Instead a goroutine looks now and then at which are being waited for, and
// reports those that it has kept finding so.

const (
	// reportSignal asks for a report. Go ignores it unless asked, and tells all who ask.
	reportSignal = unix.SIGUSR2

	looksPerStall = 8
	minLookPeriod = 10 * time.Millisecond
	maxReported   = 16
	maxNamed      = 8 // ranks in one line
)

// Pending is told of an unfinished operation, and of how to say what it waits for.
type Pending func(op *Op, describe func() string)

// sightings count the looks in a row that have found each operation waited for.
type sightings map[Request]int

// watchForStalls is an Extension.
func watchForStalls(e *Engine) error {
	asked, stop, stopped := make(chan os.Signal, 1), make(chan struct{}), make(chan struct{})
	signal.Notify(asked, reportSignal)
	go func() {
		defer close(stopped)
		e.reportStalls(asked, stop)
	}()
	e.AtStop(func() {
		signal.Stop(asked)
		close(stop)
		<-stopped
	})
	return nil
}

func (e *Engine) reportStalls(asked <-chan os.Signal, stop <-chan struct{}) {
	var looks <-chan time.Time
	period := max(e.Settings.Stall/looksPerStall, minLookPeriod)
	if e.Settings.Stall > 0 && !e.Roles.Ghost(e.Job.Rank) {
		ticker := time.NewTicker(period)
		defer ticker.Stop()
		looks = ticker.C
	}
	limit := int((e.Settings.Stall+period-1)/period) + 1
	for before := (sightings{}); ; {
		select {
		case <-stop:
			return
		case <-asked:
			e.report("weft: pending operations", e.describe(func(*Op) bool { return true }))
		case <-looks:
			now := sightings{}
			if stalled := e.describe(func(op *Op) bool {
				r := op.Request()
				if _, again := now[r]; again || !e.awaited(op) {
					return false
				}
				now[r] = before[r] + 1
				return now[r] == limit
			}); len(stalled) > 0 {
				e.report("weft: still waiting", stalled, "after", e.Settings.Stall)
			}
			before = now
		}
	}
}

func (e *Engine) awaited(op *Op) bool {
	return op.done != nil || len(op.sleepers) > 0 || e.driving && op == e.driven
}

func (e *Engine) report(title string, lines []string, attributes ...any) {
	who := []any{"rank", e.Roles.Rank(e.Job.Rank)}
	if e.Roles.Ghost(e.Job.Rank) {
		who = []any{"ghost", e.Job.Rank}
	}
	if len(lines) == 0 {
		lines = []string{"nothing"}
	}
	for _, line := range lines {
		slog.Warn(title, slices.Concat(who, attributes, []any{"for", line})...)
	}
}

// describe takes the lock and says what the chosen operations wait for.
func (e *Engine) describe(chosen func(*Op) bool) (lines []string) {
	e.Enter()
	defer e.mu.Unlock() // nothing has changed that a sleeping driver must hear of
	if e.stopped {
		return nil
	}
	count := 0
	e.survey(func(op *Op, describe func() string) {
		if op == nil || !chosen(op) {
			return
		}
		if count++; count <= maxReported {
			lines = append(lines, describe())
		}
	})
	if count > maxReported {
		lines = append(lines, fmt.Sprintf("%d more", count-maxReported))
	}
	return lines
}

// survey visits the operations that a program can wait for.
func (e *Engine) survey(visit Pending) {
	for _, c := range e.comms {
		if c.group != nil {
			c.survey(visit)
		}
	}
	transfer := func(op *Op) {
		if op.parent == nil && op.comm != nil {
			visit(op, op.describeTransfer)
		}
	}
	for _, op := range e.handshakes {
		transfer(op)
	}
	for _, p := range e.peers {
		if p == nil {
			continue
		}
		if op := p.in.op; op != nil && !op.enrolled() {
			transfer(op)
		}
		for i := range p.outbox.Len() {
			if op, ok := p.outbox.At(i).sender.(*Op); ok && !op.enrolled() {
				transfer(op)
			}
		}
	}
	visit(e.ending, func() string { return "Close: " + e.NameRanks(e.remaining()) + " to close the world" })
	e.service.Survey(visit)
}

func (c *Comm) survey(visit Pending) {
	e := c.engine
	for i := range c.running.Len() {
		if x := c.running.At(i); x != nil {
			visit(x.op, x.describe)
		}
	}
	if c == e.farewell {
		return
	}
	for _, queue := range [...]*match.Queue[*Op]{&c.user.receives, &c.probes} {
		for entry := range queue.All() {
			visit(entry.Value, entry.Value.describeReceive)
		}
	}
	visit(c.closer, func() string { return fmt.Sprintf("Close of %s: its %d unfinished operations", c.Name(), c.pending) })
	visit(c.shrinking.sitting, func() string {
		return fmt.Sprintf("Shrink on %s: %s", c.Name(), e.NameRanks(c.awaitedInShrink()))
	})
}

// Name identifies the communicator in a report, alike on all its ranks.
func (c *Comm) Name() string {
	if c == c.engine.world {
		return "the world"
	}
	return fmt.Sprintf("communicator %d.%d", c.context>>contextBits-1, c.context&(1<<contextBits-1))
}

// NameRanks lists processes by their ranks in the world.
func (e *Engine) NameRanks(processes []int) string {
	ranks := make([]int, len(processes))
	for i, process := range processes {
		ranks[i] = e.Roles.Rank(process)
	}
	slices.Sort(ranks)
	switch ranks = slices.Compact(ranks); {
	case len(ranks) == 0:
		return "the other ranks"
	case len(ranks) == 1:
		return fmt.Sprint("rank ", ranks[0])
	case len(ranks) > maxNamed:
		return fmt.Sprintf("ranks %v and %d more", ranks[:maxNamed], len(ranks)-maxNamed)
	}
	return fmt.Sprint("ranks ", ranks)
}

func (op *Op) describeReceive() string {
	from, tag := "any rank", "any tag"
	if rank := op.entry.Key.Source(); rank != match.Any {
		from = op.engine.NameRanks([]int{op.comm.Process(rank)})
	}
	if op.entry.Key.Tag() != match.Any {
		tag = fmt.Sprint("tag ", op.entry.Key.Tag())
	}
	return fmt.Sprintf("a message from %s with %s on %s", from, tag, op.comm.Name())
}

func (op *Op) describeTransfer() string {
	peer := op.engine.NameRanks([]int{op.peer.process})
	if op.sending {
		return fmt.Sprintf("%s to receive a message of %d bytes on %s", peer, len(op.buf), op.comm.Name())
	}
	return fmt.Sprintf("the rest of a message from %s with tag %d on %s", peer, op.status.Tag, op.comm.Name())
}

func (x *Collective) describe() string {
	c := x.comm
	var processes []int
	if x.onBoard {
		if _, rank, ok := c.board.Awaited(); ok {
			processes = append(processes, c.Process(rank))
		}
	}
	for _, r := range x.transfers {
		switch {
		case r.ended():
		case r.op.entry.Queued():
			processes = append(processes, c.Process(r.op.entry.Key.Source()))
		default:
			processes = append(processes, r.op.peer.process)
		}
	}
	if c == c.engine.farewell {
		return "Close: " + c.engine.NameRanks(processes) + " to close the world"
	}
	return fmt.Sprintf("%s, collective %d on %s: %s", callName(x.Signature), x.turn+1, c.Name(), c.engine.NameRanks(processes))
}
