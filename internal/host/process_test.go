package host

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"runtime/pprof"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/weft-hpc/weft/cma"
	"github.com/weft-hpc/weft/internal/host/confine"
	"github.com/weft-hpc/weft/internal/mem"
)

const roleVariable = "HOST_TEST_ROLE"

// A role tells a child process which member to be, and under what restrictions.
type role struct {
	ID            string
	Self, Members int
	Filtered      []uint32 // system calls that fail with Errno
	Errno         syscall.Errno
	Unprivileged  bool
	TinyShm       bool
	Limits        map[int]uint64
	ControlGroup  string // a directory
	OneCPU        bool
	Signals       bool
	Ballast       int // bytes to allocate
	attributes    *syscall.SysProcAttr
}

// A report is what the child found.
type report struct {
	Failure, Refusal string
	CMA, Crowded     bool
	PIDs             []int
}

func TestMain(m *testing.M) {
	text := os.Getenv(roleVariable)
	if text == "" {
		os.Exit(m.Run())
	}
	var r role
	if err := json.Unmarshal([]byte(text), &r); err != nil {
		log.Fatal(err)
	}
	if err := r.restrict(); err != nil {
		log.Fatal(err)
	}
	var found report
	if err := r.play(&found); err != nil {
		found.Failure = err.Error()
	}
	_ = json.NewEncoder(os.Stdout).Encode(found)
	_, _ = io.Copy(io.Discard, os.Stdin) // Others may still be reading its memory.
	syscall.Exit(0)                      // os.Exit takes a second under the race detector.
}

func (r role) restrict() (err error) {
	for resource, limit := range r.Limits {
		err = errors.Join(err, syscall.Setrlimit(resource, &syscall.Rlimit{Cur: limit, Max: limit}))
	}
	if r.ControlGroup != "" {
		err = errors.Join(err, os.WriteFile(r.ControlGroup+"/cgroup.procs", []byte("0"), 0))
	}
	if r.TinyShm {
		err = errors.Join(err, unix.Mount("tmpfs", "/dev/shm", "tmpfs", 0, "size=4k"))
	}
	if r.OneCPU {
		var allowed, one unix.CPUSet
		err = errors.Join(err, unix.SchedGetaffinity(os.Getppid(), &allowed))
		for cpu := 0; err == nil && one.Count() == 0; cpu++ {
			if allowed.IsSet(cpu) {
				one.Set(cpu)
			}
		}
		err = errors.Join(err, unix.SchedSetaffinity(os.Getpid(), &one))
	}
	if r.Unprivileged {
		err = errors.Join(err, confine.Unprivileged())
	}
	if r.Filtered != nil {
		err = errors.Join(err, confine.FailCalls(r.Errno, r.Filtered...))
	}
	if r.Signals {
		signal.Notify(make(chan os.Signal, 1), unix.SIGURG)
		err = errors.Join(err, pprof.StartCPUProfile(io.Discard))
		go func() {
			for range time.Tick(100 * time.Microsecond) {
				_ = unix.Kill(os.Getpid(), unix.SIGURG)
			}
		}()
	}
	return err
}

func (r role) join() (*Group, error) {
	members := make([]int, r.Members)
	for i := range members {
		members[i] = i
	}
	return join(invitation{id: r.ID, token: [32]byte{7}, members: members, timeout: 2 * time.Minute}, r.Self, true)
}

func (r role) play(found *report) error {
	g, err := r.join()
	if err != nil {
		return err
	}
	*found = report{CMA: g.CMA, Crowded: g.Crowded}
	if g.CMARefusal != nil {
		found.Refusal = g.CMARefusal.Error()
	}
	for _, m := range g.Members {
		found.PIDs = append(found.PIDs, m.PID)
	}
	if _, err := g.Heap.Alloc(r.Ballast); err != nil {
		return err
	}
	return passAround(g, max(4<<20/(r.Members*r.Members), 1))
}

// A note, at its receiver's Home, says where the previous member has put its data.
type note struct {
	Chunk   Chunk
	Offset  int
	Address uintptr
	Posted  atomic.Bool
}

// passAround gives the next member data, and checks the previous one's in every way that the Group allows.
func passAround(g *Group, size int) error {
	next, previous := (g.Index+1)%len(g.Members), (g.Index+len(g.Members)-1)%len(g.Members)
	data, allocErr := g.Heap.Alloc(size)
	outbox, outErr := g.Heap.Map(g.Heap.Home(next), HomeSize)
	inbox, inErr := g.Heap.Map(g.Heap.Home(g.Index), HomeSize)
	if err := errors.Join(allocErr, outErr, inErr); err != nil {
		return err
	}
	copy(data, bytes.Repeat([]byte{byte(g.Index)}, size))
	out, in := mem.At[note](outbox, 0), mem.At[note](inbox, 0)
	out.Chunk, out.Offset, _ = g.Heap.Locate(data)
	out.Address = mem.Address(data)
	out.Posted.Store(true)
	Ring(g.Members[next].Bell)
	for !in.Posted.Load() {
		_, _ = unix.Poll([]unix.PollFd{{Fd: int32(g.Members[g.Index].Bell), Events: unix.POLLIN}}, -1)
	}
	chunk, err := g.Heap.Attach(in.Chunk)
	if err != nil {
		return err
	}
	theirs := chunk[in.Offset:][:size]
	if bytes.Count(theirs, []byte{byte(previous)}) != size {
		return errors.New("wrong data in the heap")
	}
	if g.CMA {
		if err := cma.Write(g.Members[previous].PID, []byte{^byte(previous)}, in.Address); err != nil || theirs[0] == byte(previous) {
			return errors.Join(errors.New("the write did not arrive"), err)
		}
	}
	return nil
}

type child struct {
	*exec.Cmd
	output *json.Decoder
}

func spawn(t *testing.T, r role) child {
	t.Helper()
	text, err := json.Marshal(r)
	require.NoError(t, err)
	cmd := exec.CommandContext(t.Context(), "/proc/self/exe")
	cmd.Env, cmd.SysProcAttr, cmd.Stderr = append(os.Environ(), roleVariable+"="+string(text)), r.attributes, os.Stderr
	_, err = cmd.StdinPipe()
	require.NoError(t, err)
	output, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() })
	return child{cmd, json.NewDecoder(output)}
}

// runJob runs that many processes, each in the role that restrict makes of its own.
func runJob(t *testing.T, members int, restrict func(*role)) (reports []report, pids []int) {
	t.Helper()
	id, children := rand.Text(), make([]child, members)
	for self := range children {
		r := role{ID: id, Self: self, Members: members}
		restrict(&r)
		children[self] = spawn(t, r)
	}
	reports = make([]report, members)
	for self, c := range children {
		require.NoError(t, c.output.Decode(&reports[self]))
		pids = append(pids, c.Process.Pid)
	}
	return reports, pids
}

func TestRestrictedHosts(t *testing.T) {
	both := []uint32{unix.SYS_PROCESS_VM_READV, unix.SYS_PROCESS_VM_WRITEV}
	on := func(self int, restrict func(*role)) func(*role) {
		return func(r *role) {
			if r.Self == self {
				restrict(r)
			}
		}
	}
	limit := func(resource int, value uint64) func(*role) {
		return func(r *role) { r.Limits = map[int]uint64{resource: value} }
	}
	for name, c := range map[string]struct {
		restrict         func(*role)
		refusal, failure string
	}{
		"unrestricted":          {restrict: func(*role) {}},
		"unprivileged":          {restrict: func(r *role) { r.Unprivileged = true }},
		"signals and profiling": {restrict: func(r *role) { r.Signals = true }},
		"no locked memory":      {restrict: limit(unix.RLIMIT_MEMLOCK, 0)},

		"seccomp EPERM":     {restrict: func(r *role) { r.Filtered, r.Errno = both, unix.EPERM }, refusal: "seccomp"},
		"seccomp ENOSYS":    {restrict: func(r *role) { r.Filtered, r.Errno = both, unix.ENOSYS }, refusal: "seccomp"},
		"one may only read": {restrict: on(2, func(r *role) { r.Filtered, r.Errno = both[1:], unix.EPERM }), refusal: "process 2 cannot"},
		"user namespaces":   {restrict: func(r *role) { r.attributes = confine.Namespaces(0) }, refusal: "user namespace"},
		"PID namespaces":    {restrict: func(r *role) { r.attributes = confine.Namespaces(unix.CLONE_NEWPID) }, refusal: "PID namespace"},
		"one PID namespace": {restrict: on(1, func(r *role) { r.attributes = confine.Namespaces(unix.CLONE_NEWPID) }), refusal: "PID namespace"},
		"a tiny /dev/shm":   {restrict: func(r *role) { r.attributes, r.TinyShm = confine.Namespaces(unix.CLONE_NEWNS), true }, refusal: "user namespace"},
		"few descriptors":   {restrict: limit(unix.RLIMIT_NOFILE, 16), failure: "raise `ulimit -n`"},
		"few on the first":  {restrict: on(0, limit(unix.RLIMIT_NOFILE, 16)), failure: "process 0 could not join the others on its host: it may open only 16"},
		"few on another":    {restrict: on(3, limit(unix.RLIMIT_NOFILE, 16)), failure: "process 3 could not join the others on its host: it may open only 16"},
		"a limit on files":  {restrict: limit(unix.RLIMIT_FSIZE, 1<<30), failure: "`ulimit -f unlimited`"},
		"one lacks pidfd":   {restrict: on(1, func(r *role) { r.Filtered, r.Errno = []uint32{unix.SYS_PIDFD_OPEN}, unix.ENOSYS }), failure: "Linux 5.3"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel() // which shows too that jobs do not collide
			reports, pids := runJob(t, 4, c.restrict)
			for self, found := range reports {
				if c.failure != "" {
					assert.Contains(t, found.Failure, c.failure)
					continue
				}
				require.Empty(t, found.Failure)
				assert.Equal(t, c.refusal == "", found.CMA, found.Refusal)
				assert.Contains(t, found.Refusal, c.refusal)
				assert.Equal(t, reports[0].Refusal, found.Refusal)
				if name == "PID namespaces" {
					pids = make([]int, 4)
					pids[self] = 1
				}
				if name != "one PID namespace" {
					assert.Equal(t, pids, found.PIDs)
				}
			}
		})
	}
}

func TestTwoProcessesOnOneCPUAreCrowded(t *testing.T) {
	for members, want := range map[int]bool{1: false, 2: true} {
		reports, _ := runJob(t, members, func(r *role) { r.OneCPU = true })
		for _, found := range reports {
			assert.Equal(t, want, found.Crowded)
		}
	}
}

func TestExitIsSeenAcrossNamespaces(t *testing.T) {
	r := role{ID: rand.Text(), Self: 1, Members: 2, attributes: confine.Namespaces(unix.CLONE_NEWPID)}
	peer := spawn(t, r)
	r.Self = 0
	g, err := r.join()
	require.NoError(t, err)
	defer g.Close()
	require.NoError(t, passAround(g, 1<<20))

	inherited, err := exec.CommandContext(t.Context(), "ls", "-l", "/proc/self/fd").Output()
	require.NoError(t, err)
	assert.NotRegexp(t, "memfd|eventfd|pidfd", string(inherited))

	assert.False(t, readable(t, g.Members[1].Exit))
	require.NoError(t, peer.Process.Kill())
	assert.Eventually(t, func() bool { return readable(t, g.Members[1].Exit) }, time.Minute, time.Millisecond)
}

func TestKilledDuringStartUp(t *testing.T) {
	r := role{ID: rand.Text(), Members: 3}
	name := invitation{id: r.ID, members: []int{0}}.address().Name
	sockets := func(count int) {
		require.Eventually(t, func() bool {
			table, err := os.ReadFile("/proc/net/unix")
			return err == nil && strings.Count(string(table), name) == count
		}, time.Minute, time.Millisecond, "%d sockets named %s", count, name)
	}
	first := spawn(t, r)
	r.Self = 1
	second := spawn(t, r)
	sockets(2) // the listener, and its end of the connection
	require.NoError(t, first.Process.Kill())
	var found report
	require.NoError(t, second.output.Decode(&found))
	assert.Equal(t, fmt.Sprint(&MemberError{0, reasonGone}), found.Failure)
	sockets(0)

	reports, _ := runJob(t, 3, func(next *role) { next.ID = r.ID })
	for _, found := range reports {
		assert.Empty(t, found.Failure)
	}
}
