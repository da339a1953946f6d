package main

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/weft-hpc/weft/internal/launch"
)

func runProgram(t *testing.T, program string, flags ...string) (stdout, stderr string, status int) {
	return finish(t, weftCommand(t, slices.Concat([]string{"run"}, flags, []string{testBinary(t), "program", program})...))
}

func TestRunShapes(t *testing.T) {
	for _, flags := range []string{"-n 3", "-np 3 --bind none", "-n 3 --hosts 2", "-n 3 --hosts 2 --ghosts 1"} {
		stdout, stderr, status := runProgram(t, "sum", strings.Fields(flags)...)
		require.Zero(t, status, "%s: %s", flags, stderr)
		require.ElementsMatch(t, sums(3), lines(stdout), flags)
	}
}

func TestRunRefusesBadCommandLines(t *testing.T) {
	t.Chdir(t.TempDir())
	require.NoError(t, os.WriteFile("solver", nil, 0o600))
	for _, c := range []struct {
		args, message string
		status        int
	}{
		{"true", "with -n", exitUsage},
		{"-n 2", "no program", exitUsage},
		{"-n -1 true", "at least 1 rank", exitUsage},
		{"-n 1000000 true", "at most 16384", exitUsage},
		{"-n 2 --hosts 3 true", "from 1 to 2 hosts", exitUsage},
		{"-n 2 --ghosts -1 true", "-1 ghosts", exitUsage},
		{"-n 2 --bind socket true", "core or none", exitUsage},
		{"-n 2 solver", "write ./solver", exitNotFound},
		{"-n 2 ./solver", "permission denied", exitCannotRun},
	} {
		_, stderr, status := finish(t, weftCommand(t, strings.Fields("run "+c.args)...))
		require.Contains(t, stderr, c.message)
		require.Equal(t, c.status, status, c.args)
	}
	t.Setenv("WEFT_NETWORK", "tpc")
	_, stderr, _ := runProgram(t, "sum", "-n", "4")
	require.Equal(t, 1, strings.Count(stderr, "use auto, tcp"))
}

func TestRunBlamesTheRankThatFailed(t *testing.T) {
	_, stderr, status := runProgram(t, "fail", "-n", "3")
	require.Equal(t, 1, status)
	require.True(t, strings.HasSuffix(stderr, "\nweft run: rank 1 exited with status 1\n"), stderr)
}

func TestRankThatExitsBeforeJoiningFailsTheOthers(t *testing.T) {
	_, stderr, status := finish(t, weftCommand(t, "run", "-n", "3", "sh", "-c", `[ $PMI_RANK = 2 ] || "$0" program sum`, testBinary(t)))
	require.Equal(t, 1, status)
	require.Equal(t, 2, strings.Count(stderr, "rank 2 ended during start-up"), stderr)
}

func TestChildOfARankIsAJobOfItsOwn(t *testing.T) {
	stdout, stderr, status := runProgram(t, "parent", "-n", "2", "--ghosts", "1")
	require.Zero(t, status, stderr)
	require.ElementsMatch(t, slices.Concat(sums(1), sums(1), sums(2)), lines(stdout))
}

func TestSrunWithoutPMIIsRefused(t *testing.T) {
	t.Setenv("SLURM_STEP_NUM_TASKS", "4")
	stdout, stderr, status := finish(t, weftCommand(t, "program", "sum"))
	require.Equal(t, 1, status)
	require.Empty(t, stdout)
	require.Contains(t, stderr, "srun --mpi=pmi2")

	stdout, _, _ = runProgram(t, "sum", "-n", "2")
	require.ElementsMatch(t, sums(2), lines(stdout), "weft run works inside a step")
}

// readPIDs reads the process IDs that a job's ranks print.
func readPIDs(t *testing.T, r io.Reader, n int) []int {
	pids := make([]int, n)
	for i := range pids {
		_, err := fmt.Fscanln(r, &pids[i])
		require.NoError(t, err)
	}
	return pids
}

// awaitState waits until each process is in one of the states of proc(5). One that is gone is a Z.
func awaitState(t *testing.T, states string, pids ...int) {
	t.Helper()
	for _, pid := range pids {
		require.Eventually(t, func() bool {
			stat := procfs.ProcStat{State: "Z"}
			if proc, err := procfs.NewProc(pid); err == nil {
				stat, _ = proc.Stat()
			}
			return stat.State != "" && strings.Contains(states, stat.State)
		}, 30*time.Second, time.Millisecond, "process %d is not in state %s", pid, states)
	}
}

func TestPanicInAShellWrappedRankEndsEverything(t *testing.T) {
	stdout, stderr, status := finish(t, weftCommand(t, "run", "-n", "2", "sh", "-c",
		`sleep 600 & echo $!; "$0" program panic; exit $?`, testBinary(t)))
	require.NotZero(t, status)
	require.Contains(t, stderr, "the matrix is singular")
	awaitState(t, "Z", readPIDs(t, strings.NewReader(stdout), 2)...)
}

// startSleepers starts a job whose ranks are shells around a sleep, and returns the sleeps' IDs.
func startSleepers(t *testing.T) (*exec.Cmd, []int) {
	cmd := weftCommand(t, "run", "-n", "3", "sh", "-c", `sleep 600 & echo $!; wait`)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	stdout, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	return cmd, readPIDs(t, bufio.NewReader(stdout), 3)
}

func TestNothingOutlivesTheLauncher(t *testing.T) {
	for signal, status := range map[syscall.Signal]int{syscall.SIGKILL: -1, syscall.SIGTERM: 143} {
		cmd, sleepers := startSleepers(t)
		require.NoError(t, cmd.Process.Signal(signal))
		require.Error(t, cmd.Wait())
		require.Equal(t, status, cmd.ProcessState.ExitCode())
		awaitState(t, "Z", sleepers...)
	}
}

func TestSuspendAndResume(t *testing.T) {
	cmd, sleepers := startSleepers(t)
	require.NoError(t, cmd.Process.Signal(syscall.SIGTSTP))
	awaitState(t, "T", append(sleepers, cmd.Process.Pid)...)
	require.NoError(t, cmd.Process.Signal(syscall.SIGCONT))
	awaitState(t, "RS", sleepers...)
	require.NoError(t, cmd.Process.Kill())
	require.Error(t, cmd.Wait())
}

// The kernel sends the parent-death signal when the forking thread ends, and Go ends any thread
// whose goroutine returns while locked to it.
func TestRanksOutliveTheLaunchersOtherThreads(t *testing.T) {
	done := make(chan launch.Result)
	go func() {
		result, _ := launch.Run(t.Context(), launch.Spec{Ranks: 2, Command: []string{"sleep", "0.3"}})
		done <- result
	}()
	for {
		select {
		case result := <-done:
			require.Len(t, result.Exits, 2)
			failure, failed := result.Failure()
			require.False(t, failed, failure)
			return
		case <-time.After(time.Millisecond):
			go runtime.LockOSThread()
		}
	}
}

func TestClosedOutputEndsTheJobQuietly(t *testing.T) {
	stdout, stderr, _ := finish(t, bounded(t, "sh", "-c", `{ "$0" run -n 2 yes; echo $? >&2; } | head -1`, testBinary(t)))
	require.Equal(t, "y\n", stdout)
	require.Equal(t, "141\n", stderr)
}

func TestRankZeroReadsTheTerminal(t *testing.T) {
	keyboard, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	require.NoError(t, err)
	defer keyboard.Close()
	require.NoError(t, unix.IoctlSetPointerInt(int(keyboard.Fd()), unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetUint32(int(keyboard.Fd()), unix.TIOCGPTN)
	require.NoError(t, err)
	terminal, err := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	require.NoError(t, err)
	defer terminal.Close()

	cmd := weftCommand(t, "run", "-n", "2", "--label", "cat")
	cmd.Stdin, cmd.SysProcAttr = terminal, &syscall.SysProcAttr{Setsid: true, Setctty: true}
	fmt.Fprint(keyboard, "typed\n\x04")
	stdout, _, status := finish(t, cmd)
	require.Zero(t, status)
	require.Equal(t, "[0] typed\n", stdout)
}
