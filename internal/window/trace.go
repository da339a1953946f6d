package window

import (
	"github.com/weft-hpc/weft/internal/core"
	"github.com/weft-hpc/weft/internal/trace"
)

// These are called only under WEFT_TRACE. No target is direct then, so the direct paths need no hooks.

var callNames = [...]string{
	put: "Put", get: "Get", accumulate: "Accumulate", getAccumulate: "GetAccumulate", compareAndSwap: "CompareAndSwap",
}

func (w *Window) tracedComm() trace.Arg { return trace.Int("comm", int(w.comm.Context())) }

// traceCall begins a span, and returns the call that ends it.
func (w *Window) traceCall(name string, args ...trace.Arg) func() {
	span := w.trace.Begin(trace.Windows, name, append(args, w.tracedComm())...)
	return func() { w.trace.End(span, nil) }
}

func (t *target) traceCall(name string) func() {
	return t.window.traceCall(name, t.window.engine.TracedPeer(t.process))
}

func (t *target) traceTransfer(name string, bytes int) func() {
	return t.window.traceCall(name, t.window.engine.TracedPeer(t.process), trace.Int("bytes", bytes))
}

func (w *Window) traceSignal(r core.Request, signal int) {
	w.engine.TraceUntil(r, w.trace.Begin(trace.Windows, "Signal", w.tracedComm(), trace.Int("signal", signal)))
}

func (t *target) traceSwitch() {
	name, r := "switch to ghost", t.window.trace
	if t.route == t.process {
		name = "switch to target"
	}
	r.Since(r.Now(), trace.Windows, name, t.window.tracedComm(), t.window.engine.TracedPeer(t.process))
}

// traceService is for a parcel that this process executes for an origin.
func (s *Service) traceService(origin, bytes int) func() {
	r := s.engine.Recorder()
	start := r.Now()
	return func() { r.Since(start, trace.Windows, "serve", s.engine.TracedPeer(origin), trace.Int("bytes", bytes)) }
}
