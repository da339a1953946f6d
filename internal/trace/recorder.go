package trace

import (
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"time"
)

const (
	// Records reach the file when there are bufferSize bytes of them, or after flushAfter: the most
	// that a killed process loses.
	bufferSize = 64 << 10
	flushAfter = 100 * time.Millisecond
)

// Recorder writes one process's file. Any goroutine may call it, also after Close. Names, tracks
// and keys are constants that need no escaping in JSON.
type Recorder struct {
	origin time.Time

	mu     sync.Mutex
	file   *os.File // nil once closed, or after a failed write
	buffer []byte
	timer  *time.Timer
	last   Span
}

// A Span is something that has begun. Zero is none.
type Span uint64

// An Arg is a number that describes a span.
type Arg struct {
	Key   string
	Value int
}

// Int returns an Arg.
func Int(key string, value int) Arg { return Arg{key, value} }

// Create starts a new file in a directory, which it makes if need be. It fills in the header's
// Format, Version and Origin.
func Create(directory string, h Header) (*Recorder, error) {
	if err := os.MkdirAll(directory, 0o777); err != nil {
		return nil, err
	}
	path := filepath.Join(directory, fmt.Sprintf("%s-%d%s", h.Job, h.Process, suffix))
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return nil, err
	}
	r := &Recorder{origin: time.Now(), file: file, buffer: make([]byte, 0, 2*bufferSize)}
	h.Format, h.Version, h.Origin = formatName, version, r.origin.UnixNano()
	if err := json.NewEncoder(file).Encode(h); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	r.timer = time.AfterFunc(flushAfter, func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.flush()
	})
	return r, nil
}

// Now returns the time, for Since.
func (r *Recorder) Now() time.Duration { return time.Since(r.origin) }

// Begin starts a span, which End finishes.
func (r *Recorder) Begin(track Track, name string, args ...Arg) Span {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.last++
	r.start(r.Now(), "begin", int64(r.last))
	r.describe(track, name)
	r.finish(args)
	return r.last
}

// End finishes a span, with the arguments that were not known when it began.
func (r *Recorder) End(s Span, failure error, args ...Arg) {
	var text []byte
	if failure != nil {
		message := failure.Error()
		text, _ = json.Marshal(message[:min(len(message), maxError)]) // any string can be encoded
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.start(r.Now(), "end", int64(s))
	if text != nil {
		r.buffer = append(append(r.buffer, `,"error":`...), text...)
	}
	r.finish(args)
}

// Since records a whole span that ends now.
func (r *Recorder) Since(start time.Duration, track Track, name string, args ...Arg) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.start(start, "for", int64(r.Now()-start))
	r.describe(track, name)
	r.finish(args)
}

// Close marks the file as complete.
func (r *Recorder) Close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.buffer = fmt.Appendf(r.buffer, `{"at":%d,"closed":true}`+"\n", r.Now())
	if r.flush(); r.file != nil {
		r.stop(nil)
	}
}

func (r *Recorder) start(at time.Duration, key string, value int64) {
	if len(r.buffer) == 0 && r.file != nil {
		r.timer.Reset(flushAfter)
	}
	r.buffer = strconv.AppendInt(append(r.buffer, `{"at":`...), int64(at), 10)
	r.buffer = appendNumber(append(r.buffer, ','), key, value)
}

func (r *Recorder) describe(track Track, name string) {
	r.buffer = append(append(r.buffer, `,"track":"`...), track...)
	r.buffer = append(append(append(r.buffer, `","name":"`...), name...), '"')
}

func (r *Recorder) finish(args []Arg) {
	separator := `,"args":{`
	for _, arg := range args {
		r.buffer, separator = appendNumber(append(r.buffer, separator...), arg.Key, int64(arg.Value)), ","
	}
	if len(args) > 0 {
		r.buffer = append(r.buffer, '}')
	}
	if r.buffer = append(r.buffer, "}\n"...); len(r.buffer) >= bufferSize {
		r.flush()
	}
}

func appendNumber(b []byte, key string, value int64) []byte {
	return strconv.AppendInt(append(append(append(b, '"'), key...), `":`...), value, 10)
}

func (r *Recorder) flush() {
	if r.file != nil && len(r.buffer) > 0 {
		if _, err := r.file.Write(r.buffer); err != nil {
			r.stop(err)
		}
	}
	r.buffer = r.buffer[:0]
}

// stop ends the recording. A full disk is no reason to end the job too.
func (r *Recorder) stop(failure error) {
	r.timer.Stop()
	if err := errors.Join(failure, r.file.Close()); err != nil {
		slog.Warn("weft: the trace stops here, since it cannot be written", "cause", err)
	}
	r.file = nil
}
