package launch

import (
	"errors"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// inputPause is how often the relay looks whether the job is over, or back in the foreground.
const inputPause = 100 * time.Millisecond

// openInput returns rank 0's standard input: stdin itself, unless that is our terminal. A rank is
// outside the terminal's foreground group and would be stopped for reading, so we relay instead.
func openInput(stdin *os.File) (input *os.File, stop func(), err error) {
	if stdin == nil {
		return nil, func() {}, nil
	}
	terminal := int(stdin.Fd())
	if _, err := unix.IoctlGetUint32(terminal, unix.TIOCGPGRP); err != nil {
		return stdin, func() {}, nil
	}
	r, w, err := os.Pipe()
	if err != nil {
		return nil, nil, err
	}
	over := make(chan struct{})
	go relay(terminal, w, over)
	return r, func() { close(over); r.Close() }, nil
}

// relay reads the terminal only from the foreground, so that a job in the background keeps running.
func relay(terminal int, to *os.File, over <-chan struct{}) {
	defer to.Close()
	buf := make([]byte, 4096)
	for {
		ready, _ := unix.Poll([]unix.PollFd{{Fd: int32(terminal), Events: unix.POLLIN}}, int(inputPause.Milliseconds()))
		select {
		case <-over:
			return
		default:
		}
		if ready <= 0 {
			continue
		}
		if group, err := unix.IoctlGetUint32(terminal, unix.TIOCGPGRP); err == nil && int(group) != unix.Getpgrp() {
			time.Sleep(inputPause)
			continue
		}
		n, err := unix.Read(terminal, buf)
		if errors.Is(err, unix.EINTR) || errors.Is(err, unix.EAGAIN) {
			continue
		}
		if n <= 0 {
			return
		}
		if _, err := to.Write(buf[:n]); err != nil {
			return
		}
	}
}
