package cma

import (
	"errors"
	"fmt"
	"io"
	"log"
	"math"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/weft-hpc/weft/internal/host/confine"
	"github.com/weft-hpc/weft/internal/mem"
)

const (
	childVariable = "CMA_TEST_CHILD"
	targetBytes   = 4 << 20
	allowed       = -1 // in place of a Cause
)

var restrictions = map[string]func() error{
	"unprivileged": confine.Unprivileged,
	"not dumpable": func() error { return unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0) },
	"EPERM":        func() error { return confine.FailCalls(unix.EPERM, unix.SYS_PROCESS_VM_READV) },
	"ENOSYS":       func() error { return confine.FailCalls(unix.ENOSYS, unix.SYS_PROCESS_VM_WRITEV) },
	"fake success": func() error { return confine.FailCalls(0, unix.SYS_PROCESS_VM_READV) },
}

// A child applies the restrictions that its arguments name. Given a PID, it prints the Cause that it
// finds; otherwise it prints the address of some memory, and waits.
func TestMain(m *testing.M) {
	pid, err := strconv.Atoi(os.Getenv(childVariable))
	if err != nil {
		os.Exit(m.Run())
	}
	for _, name := range os.Args[1:] {
		if err := restrictions[name](); err != nil {
			log.Fatal(err)
		}
	}
	if pid == 0 {
		_ = unix.Prctl(unix.PR_SET_PTRACER, uintptr(os.Getppid()), 0, 0, 0) // in case of Yama
		memory := make([]byte, targetBytes)
		fmt.Println(mem.Address(memory))
		_, _ = io.Copy(io.Discard, os.Stdin)
		runtime.KeepAlive(memory)
	} else if refusal, ok := errors.AsType[*Refusal](Probe(pid)); ok {
		fmt.Println(refusal.Cause)
	} else {
		fmt.Println(allowed)
	}
	syscall.Exit(0) // os.Exit takes a second under the race detector.
}

func startChild(t testing.TB, probed int, attributes *syscall.SysProcAttr, restrictions []string) (pid, printed int) {
	t.Helper()
	child := exec.CommandContext(t.Context(), "/proc/self/exe", restrictions...)
	child.Env, child.SysProcAttr, child.Stderr = append(os.Environ(), fmt.Sprint(childVariable, "=", probed)), attributes, os.Stderr
	_, err := child.StdinPipe()
	require.NoError(t, err)
	output, err := child.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, child.Start())
	t.Cleanup(func() { _ = child.Wait() })
	_, err = fmt.Fscan(output, &printed)
	require.NoError(t, err)
	return child.Process.Pid, printed
}

func startTarget(t testing.TB, attributes *syscall.SysProcAttr, restrictions ...string) (pid int, address uintptr) {
	t.Helper()
	pid, printed := startChild(t, 0, attributes, restrictions)
	return pid, uintptr(printed)
}

func TestProbeFindsTheCause(t *testing.T) {
	type situation struct {
		target, prober []string
		attributes     *syscall.SysProcAttr
		want           int
	}
	user := []string{"unprivileged"}
	situations := map[string]situation{
		"one user":        {target: user, prober: user, want: allowed},
		"seccomp EPERM":   {prober: []string{"EPERM"}, want: int(Seccomp)},
		"seccomp ENOSYS":  {prober: []string{"ENOSYS"}, want: int(Seccomp)},
		"seccomp success": {prober: []string{"fake success"}, want: int(Seccomp)},
		"not dumpable":    {target: append(user, "not dumpable"), prober: user, want: int(NotDumpable)},
		"user namespaces": {attributes: confine.Namespaces(0), want: int(UserNamespace)},
		"PID namespaces":  {attributes: confine.Namespaces(unix.CLONE_NEWPID), want: int(NoProcess)},
	}
	if os.Getuid() == 0 { // Only root can start processes of two users.
		situations["another user"] = situation{prober: user, want: int(OtherUser)}
	}
	for name, s := range situations {
		t.Run(name, func(t *testing.T) {
			target, _ := startTarget(t, s.attributes, s.target...)
			_, cause := startChild(t, target, s.attributes, s.prober)
			assert.Equal(t, s.want, cause)
		})
	}
}

func TestRefusal(t *testing.T) {
	assert.NoError(t, Probe(self))
	err := Probe(math.MaxInt32)
	assert.ErrorIs(t, err, unix.ESRCH)
	assert.ErrorContains(t, err, "PID namespace; run the processes in one")
}
