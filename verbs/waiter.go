package verbs

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// waiter parks goroutines in Go's poller until one of the library's descriptors is readable.
type waiter struct {
	fd   int
	turn chan struct{} // held by the one goroutine that owns the file's deadline

	mu     sync.Mutex
	file   *os.File // made on first use, so that events do not wake Go's poller for nobody
	closed bool
}

func (w *waiter) open(fd int32) error {
	w.fd, w.turn = int(fd), make(chan struct{}, 1)
	return os.NewSyscallError("fcntl", unix.SetNonblock(w.fd, true))
}

func (w *waiter) close() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.closed = true
	if w.file != nil {
		_ = w.file.Close() // a duplicate that was only polled
	}
}

func (w *waiter) pollable() (*os.File, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.closed {
		return nil, ErrClosed
	}
	if w.file == nil {
		fd, err := unix.FcntlInt(uintptr(w.fd), unix.F_DUPFD_CLOEXEC, 0)
		if err != nil {
			return nil, fmt.Errorf("verbs: duplicating an event descriptor: %w", err)
		}
		w.file = os.NewFile(uintptr(fd), "verbs events")
	}
	return w.file, nil
}

// wait calls try, and again whenever the descriptor becomes readable, until it succeeds or fails.
func (w *waiter) wait(ctx context.Context, try func() (bool, error)) error {
	select {
	case w.turn <- struct{}{}:
		defer func() { <-w.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	file, err := w.pollable()
	if err != nil {
		return err
	}
	raw, err := file.SyscallConn()
	if err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { _ = file.SetReadDeadline(time.Unix(1, 0)) })()
	for {
		// Clearing the deadline fails only once the file is closed, which Read then reports.
		if _ = file.SetReadDeadline(time.Time{}); ctx.Err() != nil {
			return ctx.Err()
		}
		interruption := raw.Read(func(uintptr) (done bool) {
			done, err = try()
			return done || err != nil
		})
		if interruption == nil {
			return err
		}
		if !errors.Is(interruption, os.ErrDeadlineExceeded) {
			return ErrClosed
		}
	}
}
