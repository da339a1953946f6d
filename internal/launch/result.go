package launch

import (
	"fmt"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weft-hpc/weft/internal/pmi"
)

// headStart is how much earlier than it was seen we date a failure that is likely to have caused
// others. The ranks that react to a failure can be quicker to end than the rank that had it.
const headStart = time.Second

// Exit is how one process ended.
type Exit struct {
	Rank   int
	Ghost  bool
	Code   int            // its exit code, if it was not signalled
	Signal syscall.Signal // what killed it, or zero
	Killed bool           // the launcher killed it

	vanished bool // it did not leave the job first
	began    time.Time
}

func newExit(p *process, ghost bool, departure pmi.Departure) Exit {
	e := Exit{Rank: p.number, Ghost: ghost, Code: p.cmd.ProcessState.ExitCode(), vanished: departure.Time.IsZero(), began: p.endedAt}
	if p.cmd.ProcessState != nil {
		if status := p.cmd.ProcessState.Sys().(syscall.WaitStatus); status.Signaled() {
			e.Code, e.Signal = 0, status.Signal()
		}
	}
	e.Killed = p.killed && e.Signal == syscall.SIGKILL
	if departure.Failed {
		e.began = departure.Time
	}
	if departure.Failed || e.vanished {
		e.began = e.began.Add(-headStart)
	}
	return e
}

// Status is the exit status as a shell reports it.
func (e Exit) Status() int {
	if e.Signal != 0 {
		return 128 + int(e.Signal)
	}
	return e.Code
}

func (e Exit) String() string {
	who := fmt.Sprint("rank ", e.Rank)
	if e.Ghost {
		who += " (a ghost)"
	}
	if e.Signal != 0 {
		return fmt.Sprintf("%s was killed by signal %d (%s)", who, int(e.Signal), unix.SignalName(e.Signal))
	}
	return fmt.Sprintf("%s exited with status %d", who, e.Code)
}

// Result is how a job ended.
type Result struct {
	Exits     []Exit // by process number
	keepGoing bool
}

// Failure returns the first process to fail, if the job failed.
//
// With KeepGoing, processes that died without leaving the job do not fail it so long as some rank
// succeeded. One that left in order and then reported a failure does.
func (r Result) Failure() (Exit, bool) {
	forgiving := r.keepGoing && slices.ContainsFunc(r.Exits, func(e Exit) bool { return !e.Ghost && e.Status() == 0 })
	for _, e := range r.ByBlame() {
		if died := e.vanished || e.Signal != 0; e.Status() != 0 && (!forgiving || !died) {
			return e, true
		}
	}
	return Exit{}, false
}

// ByBlame returns the failures in the order in which they began, then the processes that the
// launcher killed, then the rest by number.
func (r Result) ByBlame() []Exit {
	class := func(e Exit) int {
		switch {
		case e.Status() == 0:
			return 2
		case e.Killed:
			return 1
		}
		return 0
	}
	return slices.SortedStableFunc(slices.Values(r.Exits), func(a, b Exit) int {
		if class(a) == 0 && class(b) == 0 {
			return a.began.Compare(b.began)
		}
		return class(a) - class(b)
	})
}
