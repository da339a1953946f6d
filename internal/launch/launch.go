// Package launch starts the processes of a job on this machine, serves them PMI-1, forwards their
// output and sees to it that none outlives the job.
package launch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/weft-hpc/weft/internal/pmi"
)

// DefaultGrace is how long the survivors of a failure have to end by themselves.
const DefaultGrace = 5 * time.Second

// maxProcesses is far beyond what one machine runs well. It stops a slip of the finger.
const maxProcesses = 1 << 14

// Spec describes a job.
type Spec struct {
	Command []string // the program and its arguments
	Env     []string // added to this process's environment, and overriding it
	Dir     string   // the working directory; empty for this process's
	Ranks   int
	Hosts   int // blocks of consecutive ranks that act as hosts; zero for one
	Ghosts  int // further processes on each host, numbered after all the ranks

	Bind      bool          // give each process its own cores, if there are enough
	KeepGoing bool          // let the others run on when a process fails
	Grace     time.Duration // otherwise, how long they have; zero for DefaultGrace

	Stdin          *os.File  // for rank 0; nil for none
	Stdout, Stderr io.Writer // get whole lines, one Write at a time; nil to discard
	Label          bool      // begin each line with "[rank] "

	// Signals are passed on to every process. A second SIGINT kills them instead, and SIGTSTP
	// stops this process as well.
	Signals <-chan os.Signal
}

func (s Spec) hosts() int     { return max(s.Hosts, 1) }
func (s Spec) processes() int { return s.Ranks + s.hosts()*s.Ghosts }

// Host returns the index of the host that a process belongs to.
func (s Spec) Host(process int) int {
	if process >= s.Ranks {
		return (process - s.Ranks) / s.Ghosts
	}
	return process * s.hosts() / s.Ranks
}

// Check reports what is wrong with the job's shape.
func (s Spec) Check() error {
	switch {
	case len(s.Command) == 0:
		return errors.New("no program to run")
	case s.Ranks < 1:
		return fmt.Errorf("a job needs at least 1 rank, not %d", s.Ranks)
	case s.Hosts < 0 || s.Hosts > s.Ranks:
		return fmt.Errorf("%d ranks can make from 1 to %[1]d hosts, not %d", s.Ranks, s.Hosts)
	case s.Ghosts < 0:
		return fmt.Errorf("a host cannot have %d ghosts", s.Ghosts)
	case max(s.Ranks, s.Ghosts) > maxProcesses || s.processes() > maxProcesses:
		return fmt.Errorf("at most %d processes can be started on one machine", maxProcesses)
	}
	return nil
}

type job struct {
	Spec
	server         *pmi.Server
	stdout, stderr *sink
	processes      []*process
	ended          chan *process
	tasks          sync.WaitGroup
}

// Run starts a job and blocks until all its processes have ended and their output is written. When
// ctx ends, it kills them. The error tells of trouble in starting them or in writing their output;
// how they fared is in the Result.
func Run(ctx context.Context, spec Spec) (Result, error) {
	if err := spec.Check(); err != nil {
		return Result{}, err
	}
	path, err := exec.LookPath(spec.Command[0])
	if err != nil {
		return Result{}, err
	}

	// The parent-death signal comes when the thread that forked ends, so keep that thread.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()

	j := &job{Spec: spec, server: pmi.NewServer(spec.processes()), ended: make(chan *process, spec.processes())}
	j.stdout, j.stderr = newSinks(spec.Stdout, spec.Stderr)
	stdin, stopInput, err := openInput(spec.Stdin)
	if err != nil {
		return Result{}, err
	}
	defer stopInput()
	if err = j.startAll(path, stdin); err != nil {
		j.kill()
	}
	// Only now has this thread all its cores again, which a rank that has joined may count.
	for _, p := range j.processes {
		j.tasks.Go(func() { p.serve(j.server) })
	}
	result := j.supervise(ctx)
	for _, p := range j.processes {
		p.release()
	}
	j.tasks.Wait()
	j.stderr.endLine()
	return result, errors.Join(err, j.stdout.failure())
}

func (j *job) startAll(path string, stdin *os.File) error {
	cpus, err := allowedCPUs()
	if err != nil {
		return err
	}
	shares := share(j.Spec, cpus, runtime.GOMAXPROCS(0), physicalCore)
	defer func() { _ = confine(cpus) }() // this thread had them a moment ago
	common := j.environment()
	for number, share := range shares {
		// A child inherits the thread's cores, and so its runtime sees them from the start.
		if err := confine(share.cpus); err != nil {
			return fmt.Errorf("binding rank %d: %w", number, err)
		}
		cmd := &exec.Cmd{Path: path, Args: j.Command, Dir: j.Dir, Env: j.environmentOf(number, share.threads, common)}
		if number == 0 && stdin != nil {
			cmd.Stdin = stdin
		}
		if err := j.start(number, cmd); errors.Is(err, syscall.EMFILE) {
			return fmt.Errorf("starting rank %d: %w: each process takes 6 descriptors here, so raise ulimit -n", number, err)
		} else if err != nil {
			return fmt.Errorf("starting rank %d: %w", number, err)
		}
	}
	return nil
}

// supervise returns when every process has ended.
func (j *job) supervise(ctx context.Context) Result {
	result := Result{Exits: make([]Exit, len(j.processes)), keepGoing: j.KeepGoing}
	var graceOver <-chan time.Time
	canceled, interrupts := ctx.Done(), 0
	for running := len(j.processes); running > 0; {
		select {
		case p := <-j.ended:
			running--
			exit := j.settle(p)
			result.Exits[p.number] = exit
			if exit.Status() == 0 || exit.Killed {
				continue
			}
			if result.keepGoing && running > 0 {
				j.tasks.Go(func() { j.stderr.note(fmt.Sprintf("weft run: %v; the others go on\n", exit)) })
			} else if graceOver == nil {
				graceOver = time.After(j.grace())
			}
		case <-graceOver:
			j.kill()
		case <-canceled:
			canceled, result.keepGoing = nil, false
			j.kill()
		case signal := <-j.Signals:
			if signal == syscall.SIGINT {
				interrupts++
			}
			if interrupts > 1 {
				j.kill()
			} else if j.pass(signal.(syscall.Signal)) {
				result.keepGoing = false
			}
		}
	}
	return result
}

func (j *job) grace() time.Duration {
	if j.Grace == 0 {
		return DefaultGrace
	}
	return j.Grace
}

// settle records the end of a process.
func (j *job) settle(p *process) Exit {
	p.running = false
	j.server.Gone(p.number)
	exit := newExit(p, p.number >= j.Ranks, j.server.Departure(p.number))
	if exit.Status() != 0 {
		p.lifeline.cut() // if it was a wrapper, the rank inside goes with it
	}
	return exit
}

// pass sends a signal on, and reports whether it asks the job to end.
func (j *job) pass(signal syscall.Signal) bool {
	ending := slices.Contains([]syscall.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT}, signal)
	for _, p := range j.processes {
		p.signal(signal)
		if ending {
			p.signal(syscall.SIGCONT) // a stopped process would not act on it
		}
	}
	if signal == syscall.SIGTSTP {
		_ = syscall.Kill(os.Getpid(), syscall.SIGSTOP) // a process may always signal itself
	}
	return ending
}

func (j *job) kill() {
	for _, p := range j.processes {
		p.killed = true
		p.signal(syscall.SIGKILL)
	}
}
