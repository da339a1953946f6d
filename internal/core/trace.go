package core

import (
	"fmt"
	"os"
	"time"

	"github.com/weft-hpc/weft/internal/match"
	"github.com/weft-hpc/weft/internal/sched"
	"github.com/weft-hpc/weft/internal/trace"
)

// tracer is the engine's side of WEFT_TRACE. The functions here are called only if e.trace is not
// nil, so that tracing costs that one comparison when it is off.
type tracer struct {
	*trace.Recorder
	operations map[*Op]trace.Span
	phase      trace.Span
	pollBegan  time.Duration
}

// Trace is the Extension that starts recording, if WEFT_TRACE asks for it.
func Trace(e *Engine) error {
	if e.Settings.Trace == "" {
		return nil
	}
	job := e.Job
	h := trace.Header{Job: job.ID, Process: job.Rank, Processes: job.Size, Rank: e.tracedRank(job.Rank)}
	h.Hostname, _ = os.Hostname() // only a label
	if !job.OneMachine {
		h.Clock = int(job.Hosts[job.Rank])
	}
	r, err := trace.Create(e.Settings.Trace, h)
	if err != nil {
		return fmt.Errorf("WEFT_TRACE must name a directory that every rank can write: %w", err)
	}
	joining := trace.Meeting(worldContext, -1)
	e.trace = &tracer{Recorder: r, operations: map[*Op]trace.Span{}, phase: r.Begin(trace.Phases, "joining", joining[:]...)}
	e.AtStop(func() {
		r.End(e.trace.phase, nil)
		r.Close()
	})
	return nil
}

// Recorder returns nil unless WEFT_TRACE is set.
func (e *Engine) Recorder() *trace.Recorder {
	if e.trace == nil {
		return nil
	}
	return e.trace.Recorder
}

func (e *Engine) tracedRank(process int) int {
	if e.Roles.Ghost(process) {
		return -1
	}
	return e.Roles.Rank(process)
}

// TracedPeer names a process in a trace: by its rank in the world.
func (e *Engine) TracedPeer(process int) trace.Arg { return trace.Int("peer", e.tracedRank(process)) }

func (e *Engine) tracePhase() {
	name := "communicating"
	if e.profile.Computing() {
		name = "computing"
	}
	e.trace.End(e.trace.phase, nil)
	e.trace.phase = e.trace.Begin(trace.Phases, name)
}

// tracePoll follows a poll that found work.
func (e *Engine) tracePoll() {
	who := "caller"
	if e.Roles.Ghost(e.Job.Rank) {
		who = "ghost"
	} else if e.helping {
		who = "helper"
	}
	e.trace.Since(e.trace.pollBegan, trace.Progress, who)
}

// traceWait returns the call that ends the wait.
func (e *Engine) traceWait() func() {
	span := e.trace.Begin(trace.Waits, "wait")
	return func() { e.trace.End(span, nil) }
}

func (c *Comm) tracedSend(buf []byte, p *peer, tag int) *Op {
	t := c.engine.trace
	span := t.Begin(trace.Messages, "Send",
		trace.Int("comm", int(c.context)), c.engine.TracedPeer(p.process), trace.Int("tag", tag), trace.Int("bytes", len(buf)))
	op := c.send(buf, p, tag, nil)
	if op == nil {
		t.End(span, nil)
	} else {
		t.operations[op] = span
	}
	return op
}

// traceReceive records the program's own receives, with what they ask for unless it is a wildcard.
func (c *Comm) traceReceive(op *Op, key match.Key) {
	if op.parent != nil {
		return
	}
	args := append(make([]trace.Arg, 0, 3), trace.Int("comm", int(c.context)))
	if key.Source() != match.Any {
		args = append(args, c.engine.TracedPeer(c.Process(key.Source())))
	}
	if key.Tag() != match.Any {
		args = append(args, trace.Int("tag", key.Tag()))
	}
	c.engine.trace.operations[op] = c.engine.trace.Begin(trace.Messages, "Recv", args...)
}

func (x *Collective) trace() {
	c := x.comm
	meeting := trace.Meeting(int(c.context), int(x.turn))
	args := append(make([]trace.Arg, 0, 5), meeting[:]...)
	everyoneNeedsAll := x.Kind == sched.Allreduce || x.Kind == sched.Allgather || x.Kind == sched.Alltoall
	if x.Kind != sched.Barrier && (!everyoneNeedsAll || x.Bytes == 0) {
		args = args[:len(args)-1]
	}
	if bytes := max(len(x.Dst), len(x.Src)); bytes > 0 {
		args = append(args, trace.Int("bytes", bytes))
	}
	name := callName(x.Signature)
	if c.context == farewellContext {
		name = "leaving"
	}
	c.engine.trace.operations[x.op] = c.engine.trace.Begin(trace.Collectives, name, args...)
}

// TraceUntil ends a span when a request, which has not ended, does. The caller holds the lock.
func (e *Engine) TraceUntil(r Request, span trace.Span) { e.trace.operations[r.op] = span }

func (op *Op) traceEnd(err error) {
	e := op.engine
	span, ok := e.trace.operations[op]
	if !ok {
		return
	}
	delete(e.trace.operations, op)
	if op.comm == nil || op.sending || err != nil {
		e.trace.End(span, err)
		return
	}
	e.trace.End(span, nil, e.TracedPeer(op.comm.Process(op.status.Source)),
		trace.Int("tag", op.status.Tag), trace.Int("bytes", op.status.Count*op.element))
}
