package launch

import (
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weft-hpc/weft/internal/pmi"
)

// A process is one rank or ghost, the leader of its own process group.
type process struct {
	number   int
	cmd      *exec.Cmd
	lifeline *lifeline
	pmi      *os.File
	outputs  []*os.File
	endedAt  time.Time // set before the process is sent on job.ended

	running, killed bool
}

// start runs cmd as a process of the job, with its output forwarded.
func (j *job) start(number int, cmd *exec.Cmd) (err error) {
	p := &process{number: number, cmd: cmd, running: true}
	var theirs []*os.File
	defer func() {
		for _, f := range theirs {
			f.Close() // on failure, this also ends the forwarding
		}
	}()

	label := ""
	if j.Label {
		label = fmt.Sprintf("[%d] ", number)
	}
	for _, to := range []*sink{j.stdout, j.stderr} {
		r, w, err := os.Pipe()
		if err != nil {
			return err
		}
		p.outputs, theirs = append(p.outputs, r), append(theirs, w)
		s := &stream{to: to, label: label, alone: j.Spec.processes() == 1}
		j.tasks.Go(func() { s.forward(r) })
	}

	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return os.NewSyscallError("socketpair", err)
	}
	theirs = append(theirs, os.NewFile(uintptr(pair[1]), "pmi"))
	err = unix.SetNonblock(pair[0], true) // ours alone: other PMI clients expect to block
	p.pmi = os.NewFile(uintptr(pair[0]), "pmi")
	if err == nil {
		p.lifeline, err = newLifeline()
	}
	if err == nil {
		cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = theirs[0], theirs[1], theirs[2:]
		cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
		err = cmd.Start()
	}
	if err != nil {
		p.release()
		return err
	}

	err = p.lifeline.attach(cmd.Process.Pid)
	j.processes = append(j.processes, p)
	j.tasks.Go(func() {
		_ = cmd.Wait() // the outcome is in cmd.ProcessState
		p.endedAt = time.Now()
		j.ended <- p
	})
	return err
}

// serve answers the process's PMI requests.
func (p *process) serve(server *pmi.Server) {
	defer p.pmi.Close()
	server.Serve(p.number, p.pmi)
}

// signal sends a signal to the process's group, which may just have ended.
func (p *process) signal(signal syscall.Signal) {
	if p.running {
		_ = syscall.Kill(-p.cmd.Process.Pid, signal)
	}
}

// release kills what is left of the group, and stops listening to any that has escaped from it.
func (p *process) release() {
	p.lifeline.cut()
	p.pmi.Close()
	for _, pipe := range p.outputs {
		_ = pipe.SetReadDeadline(time.Now()) // it may be closed already
	}
}
