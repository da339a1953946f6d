package launch

import (
	"os"

	"golang.org/x/sys/unix"
)

// A lifeline has the kernel kill a process group when this process ends, even by SIGKILL. The
// parent-death signal reaches only a direct child, which may be a shell around the real rank.
//
// It is a pipe of which we hold both ends, each set to signal the group on any event, with SIGKILL
// in place of SIGIO. Whichever end closes first is an event on the other. The kernel remembers the
// group itself and not its number, so a number that has been reused is safe.
type lifeline struct{ ends []int }

func newLifeline() (*lifeline, error) {
	ends := make([]int, 2)
	if err := unix.Pipe2(ends, unix.O_CLOEXEC); err != nil {
		return nil, os.NewSyscallError("pipe2", err)
	}
	return &lifeline{ends}, nil
}

func (l *lifeline) attach(group int) error {
	for _, end := range l.ends {
		for _, call := range [][2]int{{unix.F_SETOWN, -group}, {unix.F_SETSIG, int(unix.SIGKILL)}, {unix.F_SETFL, unix.O_ASYNC}} {
			if _, err := unix.FcntlInt(uintptr(end), call[0], call[1]); err != nil {
				return os.NewSyscallError("fcntl", err)
			}
		}
	}
	return nil
}

// cut kills the group. It does nothing the second time, or to a nil lifeline.
func (l *lifeline) cut() {
	if l == nil {
		return
	}
	for _, end := range l.ends {
		unix.Close(end)
	}
	l.ends = nil
}
