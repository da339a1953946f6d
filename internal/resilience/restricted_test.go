//go:build !rdma

package resilience_test

import (
	"regexp"
	"strconv"
	"testing"

	"github.com/prometheus/procfs"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/weft-hpc/weft"
	"github.com/weft-hpc/weft/internal/core"
	"github.com/weft-hpc/weft/internal/host/confine"
	"github.com/weft-hpc/weft/rma"
	"github.com/weft-hpc/weft/wefttest"
)

func init() {
	restrictions["seccomp"] = func(name string) error {
		errno := map[string]unix.Errno{"EPERM": unix.EPERM, "ENOSYS": unix.ENOSYS}[name]
		return confine.FailCalls(errno, unix.SYS_PROCESS_VM_READV, unix.SYS_PROCESS_VM_WRITEV)
	}
}

// oneCore returns a command that confines another to a CPU on which this process may run.
func oneCore(t *testing.T) []string {
	var allowed unix.CPUSet
	require.NoError(t, unix.SchedGetaffinity(0, &allowed))
	cpu := 0
	for !allowed.IsSet(cpu) {
		cpu++
	}
	return []string{"taskset", "-c", strconv.Itoa(cpu)}
}

func TestRestrictedHosts(t *testing.T) {
	tinyShm := []string{"unshare", "-Urm", "sh", "-c", `mount -t tmpfs -o size=4k tmpfs /dev/shm && exec "$0"`}
	checkAll(t, map[string]confinement{
		"seccomp EPERM":    {setup: shm, restrictions: "seccomp=EPERM", warning: "seccomp"},
		"seccomp ENOSYS":   {setup: shm, restrictions: "seccomp=ENOSYS", warning: "seccomp"},
		"user namespaces":  {setup: shm, wrap: []string{"unshare", "-Ur"}, warning: "user namespace"},
		"PID namespaces":   {setup: shm, wrap: []string{"unshare", "-Urpf"}, warning: "PID namespace"},
		"own proc":         {setup: shm, wrap: []string{"unshare", "-Urpf", "--mount-proc"}, warning: "PID namespace"},
		"tiny shm":         {setup: shm, wrap: tinyShm, warning: "user namespace"},
		"unprivileged":     {setup: mixed, restrictions: "memlock=0 unprivileged"},
		"one core":         {setup: ghosts, wrap: oneCore(t)},
		"few descriptors":  {setup: mixed, restrictions: "descriptors=2:16", failure: "rank 2 .*ulimit -n"},
		"a limit on files": {setup: mixed, wrap: []string{"prlimit", "--fsize=1000000"}, failure: "ulimit -f"},
	})
}

func TestTheDescriptorLimitThatIsAskedForIsEnough(t *testing.T) {
	const cure = "raise `ulimit -n` to (\\d+)"
	each(t, []setup{shm, tcp, ghosts}, func(t *testing.T, s setup) {
		result, output := confinement{setup: s, restrictions: "descriptors=20"}.launch(t)
		requireAllFailWith(t, cure, result, output)
		confinement{setup: s, restrictions: "descriptors=" + regexp.MustCompile(cure).FindStringSubmatch(output)[1]}.check(t)
	})
}

// Ranks that spun would each use up a time slice in every barrier, and need minutes.
func TestEightRanksShareOneCore(t *testing.T) {
	shm.run(t, 8, func(t *testing.T, world *weft.Comm) {
		require.True(t, (*core.Comm)(world).Engine().Group.Crowded)
		for range 5000 {
			barrier(t, world)
		}
	}, wefttest.Wrap(oneCore(t)...))
}

func TestWindowBeyondOneRanksMemoryFailsOnAll(t *testing.T) {
	const greedy = 2
	mixed.run(t, ranks, func(t *testing.T, world *weft.Comm) {
		sizes := map[int]int{greedy: 1 << 44}
		err := errorOf(rma.Allocate[byte](world, sizes[world.Rank()]))
		if world.Rank() != greedy {
			requireBlames(t, greedy, err)
		}
		require.ErrorContains(t, err, "bytes of shared memory")
		require.NoError(t, runEveryStep(world, 100))
	})
}

func TestJobOnOneHostOpensNoPort(t *testing.T) {
	shm.run(t, 2, func(t *testing.T, world *weft.Comm) {
		require.NoError(t, runEveryStep(world, 100))
		for _, fd := range must(must(procfs.Self())(t).FileDescriptors())(t) {
			if domain, err := unix.GetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_DOMAIN); err == nil {
				require.Equal(t, unix.AF_UNIX, domain)
			}
		}
	})
}
