package launch

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// maxLine bounds what is held back for want of a newline. A longer line goes out in pieces, between
// which other ranks' lines may come.
const maxLine = 16 << 20

// A sink is one destination, shared by the streams of all processes.
type sink struct {
	mu   sync.Mutex
	w    io.Writer
	open *stream // whose unfinished line was written last, if anyone's
	err  error
	out  []byte
}

// newSinks returns one sink for both writers if they lead to one place, so that their lines do not
// mix there.
func newSinks(stdout, stderr io.Writer) (out, errs *sink) {
	if stdout == nil {
		stdout = io.Discard
	}
	if stderr == nil {
		stderr = io.Discard
	}
	out = &sink{w: stdout}
	if stdout == stderr || os.SameFile(fileInfo(stdout), fileInfo(stderr)) {
		return out, out
	}
	return out, &sink{w: stderr}
}

func fileInfo(w io.Writer) os.FileInfo {
	f, _ := w.(*os.File)
	info, _ := f.Stat() // nil for anything but an open file
	return info
}

// write passes on text, and reports whether the destination still takes any. It first ends another
// stream's unfinished line.
func (s *sink) write(from *stream, text []byte) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err != nil {
		return false
	}
	s.out = s.out[:0]
	if s.open != nil && s.open != from {
		s.out, s.open = append(s.out, '\n'), nil
	}
	for line := range bytes.Lines(text) {
		if s.open == nil {
			s.out = append(s.out, from.label...)
		}
		s.out, s.open = append(s.out, line...), nil
		if line[len(line)-1] != '\n' {
			s.open = from
		}
	}
	if len(s.out) > 0 {
		_, s.err = s.w.Write(s.out)
	}
	return s.err == nil
}

// note writes a line of the launcher's own.
func (s *sink) note(line string) { s.write(&stream{}, []byte(line)) }

// endLine finishes an unfinished line.
func (s *sink) endLine() { s.note("") }

// failure returns why output was lost. A reader that has seen enough is no failure.
func (s *sink) failure() error {
	if s.err == nil || errors.Is(s.err, syscall.EPIPE) {
		return nil
	}
	return fmt.Errorf("forwarding output: %w", s.err)
}

// A stream is the standard output or error of one process.
type stream struct {
	to    *sink
	label string
	alone bool // there is no other process, so prompts need not wait for their newline
	held  []byte
}

// forward copies the pipe to the sink until it ends. If the sink fails, closing the pipe gives the
// process the SIGPIPE that it would have had without a launcher.
//
// A read deadline means that the job is over, though some daemon may hold the pipe open. What is
// in the pipe by then still goes out, however slow the sink.
func (s *stream) forward(pipe *os.File) {
	defer pipe.Close()
	if errors.Is(s.copyLines(pipe), os.ErrDeadlineExceeded) && pipe.SetReadDeadline(time.Time{}) == nil {
		_ = s.copyLines(io.LimitReader(pipe, unread(pipe))) // it ends here either way
	}
	if len(s.held) > 0 {
		s.to.write(s, s.held)
	}
}

func (s *stream) copyLines(r io.Reader) error {
	for room := 4 << 10; ; {
		s.held = slices.Grow(s.held, room)
		start := len(s.held)
		n, err := r.Read(s.held[start:cap(s.held)])
		if err != nil {
			return err
		}
		s.held, room = s.held[:start+n], min(max(room, 2*n), 64<<10)
		whole := len(s.held)
		if newline := bytes.LastIndexByte(s.held[start:], '\n'); !s.alone && newline >= 0 {
			whole = start + newline + 1
		} else if !s.alone && whole < maxLine {
			continue
		}
		if !s.to.write(s, s.held[:whole]) {
			return io.ErrClosedPipe
		}
		s.held = slices.Delete(s.held, 0, whole)
	}
}

// unread counts the bytes waiting in a pipe.
func unread(pipe *os.File) int64 {
	var n uint32
	if raw, err := pipe.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { n, _ = unix.IoctlGetUint32(int(fd), unix.TIOCINQ) })
	}
	return int64(n)
}
