//go:build integration

package main

import (
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// These tests run programs under the clusters' own launchers. They need root, since each makes a
// network namespace for itself, and Debian's iproute2, mpich, openmpi-bin, munge, slurmctld, slurmd
// and slurm-client.

// isolate moves the test's thread, and so the commands that it starts, to a network of their own.
// The thread ends with the test.
func isolate(t *testing.T) {
	runtime.LockOSThread()
	require.NoError(t, unix.Unshare(unix.CLONE_NEWNET), "a network namespace needs root")
	// Resolvers return no address to a host that has only loopback.
	mustRun(t, bounded(t, "sh", "-ec", `ip link set lo up; ip link add near type veth peer name far
		ip address add 192.0.2.1/24 dev near; ip link set near up; ip link set far up`))
}

func mustRun(t *testing.T, cmd *exec.Cmd) []string {
	t.Helper()
	stdout, stderr, status := finish(t, cmd)
	require.Zero(t, status, "%v: %s%s", cmd, stdout, stderr)
	return lines(stdout)
}

func mustFail(t *testing.T, cmd *exec.Cmd, message string) {
	t.Helper()
	stdout, stderr, status := finish(t, cmd)
	require.Positive(t, status, "%v: %s%s", cmd, stdout, stderr)
	require.Contains(t, stderr, message)
	require.NotContains(t, stdout, "of 1 has")
}

// findLauncher looks where the variable points, then on PATH, then among the peers of make compare.
func findLauncher(t *testing.T, variable, debianName, peer string) string {
	if path := os.Getenv(variable); path != "" {
		return path
	}
	if path, err := exec.LookPath(debianName); err == nil {
		return path
	}
	cache, err := os.UserCacheDir()
	require.NoError(t, err)
	path := filepath.Join(cache, "weft", "peers", peer, "bin", "mpiexec")
	require.FileExists(t, path, "install %s, or set %s", debianName, variable)
	return path
}

func setRendezvous(t *testing.T, host string) {
	t.Setenv("WEFT_RENDEZVOUS", host+":29400")
	t.Setenv("WEFT_TOKEN", rand.Text())
}

// checkLauncher runs the programs through a command line that starts three processes.
func checkLauncher(t *testing.T, launcher ...string) {
	t.Helper()
	start := func(wrapper string, program string) *exec.Cmd {
		return bounded(t, launcher[0], slices.Concat(launcher[1:], strings.Fields(wrapper), []string{testBinary(t), "program", program})...)
	}
	require.ElementsMatch(t, sums(3), mustRun(t, start("", "sum")))
	require.ElementsMatch(t, sums(2), mustRun(t, start("env WEFT_GHOSTS=1", "sum")))
	require.ElementsMatch(t, slices.Concat(sums(1), sums(1), sums(1), sums(3)), mustRun(t, start("", "parent")))
	mustFail(t, start("", "fail"), "the input is wrong")
}

func TestHydra(t *testing.T) {
	mpiexec := findLauncher(t, "WEFT_TEST_HYDRA", "mpiexec.hydra", "mpich")
	isolate(t)
	hydra := func(args ...string) []string {
		return append([]string{"-hosts", "localhost", "-localhost", "localhost"}, args...)
	}
	checkLauncher(t, append([]string{mpiexec}, hydra("-n", "3")...)...)
	require.ElementsMatch(t, sums(4), mustRun(t, bounded(t, mpiexec,
		hydra("-n", "4", "sh", "-c", `WEFT_HOST=$((PMI_RANK % 2)) exec "$0" program sum`, testBinary(t))...)))
	mustFail(t, bounded(t, mpiexec, hydra("-pmi-port", "-n", "2", testBinary(t), "program", "sum")...), "drop -pmi-port")

	t.Setenv("WEFT_JOIN_TIMEOUT", "2s")
	mustFail(t, bounded(t, mpiexec, hydra("-n", "2", "sh", "-c", `[ $PMI_RANK = 1 ] || exec "$0" program sum`, testBinary(t))...),
		"did not arrive within 2s")
}

func TestOpenMPI(t *testing.T) {
	mpirun := []string{
		findLauncher(t, "WEFT_TEST_OPENMPI", "mpirun.openmpi", "openmpi"), "--allow-run-as-root", "--oversubscribe", "-n", "3",
	}
	isolate(t)
	mustFail(t, bounded(t, mpirun[0], slices.Concat(mpirun[1:], []string{testBinary(t), "program", "sum"})...), "set WEFT_RENDEZVOUS")
	setRendezvous(t, "127.0.0.1")
	checkLauncher(t, mpirun...)
}

func TestSlurm(t *testing.T) {
	isolate(t)
	startSlurm(t)
	checkLauncher(t, "srun", "--overcommit", "--mpi=pmi2", "-n", "3")
	mustFail(t, bounded(t, "srun", "--overcommit", "--mpi=none", "-n", "3", testBinary(t), "program", "sum"), "srun --mpi=pmi2")
	setRendezvous(t, "127.0.0.1")
	checkLauncher(t, "srun", "--overcommit", "--mpi=none", "-n", "3")
}

const slurmConfiguration = `ClusterName=weft
SlurmctldHost=%[2]s(127.0.0.1)
SlurmUser=root
AuthInfo=socket=%[1]s/munge
StateSaveLocation=%[1]s
SlurmdSpoolDir=%[1]s
SlurmctldPidFile=%[1]s/slurmctld.pid
SlurmdPidFile=%[1]s/slurmd.pid
ProctrackType=proctrack/pgid
TaskPlugin=task/none
SchedulerParameters=sched_interval=1,sched_min_interval=0
NodeName=%[2]s NodeAddr=127.0.0.1 CPUs=1
PartitionName=all Nodes=ALL Default=YES OverSubscribe=FORCE:16
`

// startSlurm runs a cluster of one node until the test ends.
func startSlurm(t *testing.T) {
	dir := t.TempDir()
	hostname, err := os.Hostname()
	require.NoError(t, err)
	hostname, _, _ = strings.Cut(hostname, ".")
	require.NoError(t, os.WriteFile(dir+"/key", []byte(rand.Text()+rand.Text()), 0o600))
	require.NoError(t, os.WriteFile(dir+"/slurm.conf", fmt.Appendf(nil, slurmConfiguration, dir, hostname), 0o600))
	t.Setenv("SLURM_CONF", dir+"/slurm.conf")

	// The daemons have a PID namespace too, so that all they start ends with them.
	daemons := bounded(t, "unshare", "--pid", "--fork", "--kill-child", "--mount-proc", "sh", "-c", `PATH=$PATH:/usr/sbin
		munged -F --force --key-file=$PWD/key --socket=$PWD/munge --pid-file=$PWD/munged.pid --seed-file=$PWD/seed &
		until [ -S munge ]; do sleep 0.05; done; slurmctld -D & slurmd -D & wait`)
	var log strings.Builder
	daemons.Dir, daemons.Stdout, daemons.Stderr = dir, &log, &log
	daemons.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	require.NoError(t, daemons.Start())
	t.Cleanup(func() {
		_ = daemons.Wait() // the end of the test has killed them
		if t.Failed() {
			t.Log(log.String())
		}
	})
	for start := time.Now(); ; time.Sleep(100 * time.Millisecond) {
		if _, err := os.Stat(dir + "/slurmd.pid"); err == nil {
			if state, _, _ := finish(t, bounded(t, "sinfo", "--noheader", "--format=%t")); state == "idle\n" {
				return
			}
		}
		require.Less(t, time.Since(start), time.Minute, "Slurm did not come up")
	}
}

// Distributions resolve a host's own name to loopback, which is of no use to other hosts.
func TestRendezvousAtANameThatIsLoopbackAtHome(t *testing.T) {
	isolate(t)
	setRendezvous(t, "first")
	t.Setenv("WEFT_SIZE", "3")
	cmd := bounded(t, "unshare", "--mount", "sh", "-ec", `
		echo 127.0.1.1 first >home; echo 192.0.2.1 first >away; mount --bind home /etc/hosts
		WEFT_RANK=0 "$0" program sum & zero=$!
		WEFT_RANK=1 "$0" program sum & one=$!
		WEFT_RANK=2 unshare --mount --net sh -ec '
			mount --bind away /etc/hosts; nsenter --net=/proc/$1/ns/net ip link set far netns $$
			ip link set lo up; ip address add 192.0.2.2/24 dev far; ip link set far up
			exec "$0" program sum' "$0" $$
		wait $zero; wait $one`, testBinary(t))
	cmd.Dir = t.TempDir()
	require.ElementsMatch(t, sums(3), mustRun(t, cmd))
}
