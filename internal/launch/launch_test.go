package launch

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

type outcome struct {
	Result
	stdout, stderr string
}

func (o outcome) sortedLines() []string { return slices.Sorted(strings.Lines(o.stdout)) }

func (o outcome) failure() string {
	if exit, failed := o.Failure(); failed {
		return exit.String()
	}
	return ""
}

// shell runs a script as every process of a job.
func shell(t *testing.T, spec Spec, script string) outcome {
	t.Helper()
	var stdout, stderr bytes.Buffer
	spec.Command, spec.Stderr = []string{"sh", "-c", script}, &stderr
	if spec.Stdout == nil {
		spec.Stdout = &stdout
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	result, err := Run(ctx, spec)
	require.NoError(t, err)
	require.NoError(t, ctx.Err())
	return outcome{result, stdout.String(), stderr.String()}
}

type writerFunc struct{ write func([]byte) }

func (w *writerFunc) Write(b []byte) (int, error) {
	w.write(b)
	return len(b), nil
}

// finalize is a script's way to leave the job in order.
func finalize(fields string) string {
	return fmt.Sprintf("echo cmd=finalize %s >&3; read -r reply <&3;", fields)
}

func TestHostsAndGhosts(t *testing.T) {
	t.Setenv("WEFT_RANK", "9")
	o := shell(t, Spec{Ranks: 3, Hosts: 2, Ghosts: 1}, `echo $PMI_RANK/$PMI_SIZE $WEFT_HOST $WEFT_GHOSTS$WEFT_RANK`)
	require.Equal(t, []string{"0/5 host0 1\n", "1/5 host0 1\n", "2/5 host1 1\n", "3/5 host0 1\n", "4/5 host1 1\n"}, o.sortedLines())
	require.True(t, o.Exits[3].Ghost)
}

func TestLinesStayWhole(t *testing.T) {
	o := shell(t, Spec{Ranks: 3, Label: true}, `
		printf 'slow '; sleep 0.05; echo line
		head -c 3000000 /dev/zero | tr '\0' $PMI_RANK; echo
		echo oops >&2; printf unfinished`)
	var want []string
	for rank := range 3 {
		for _, text := range []string{strings.Repeat(strconv.Itoa(rank), 3000000), "slow line", "unfinished"} {
			want = append(want, fmt.Sprintf("[%d] %s", rank, text))
		}
	}
	got := strings.Split(o.stdout, "\n")
	slices.Sort(got)
	require.True(t, slices.Equal(want, got))
	require.ElementsMatch(t, []string{"[0] oops\n", "[1] oops\n", "[2] oops\n"}, slices.Collect(strings.Lines(o.stderr)))
}

func TestEndlessLineIsNotHeldForEver(t *testing.T) {
	total, largest := 0, 0
	count := &writerFunc{func(b []byte) { total, largest = total+len(b), max(largest, len(b)) }}
	shell(t, Spec{Ranks: 2, Stdout: count}, fmt.Sprintf(`[ $PMI_RANK = 1 ] || head -c %d /dev/zero`, 3*maxLine))
	require.Equal(t, 3*maxLine, total)
	require.Less(t, largest, maxLine+1<<20)
}

func TestInputGoesToRankZero(t *testing.T) {
	r, w, err := os.Pipe()
	require.NoError(t, err)
	defer r.Close()
	fmt.Fprintln(w, "input")
	w.Close()
	require.Equal(t, "[0] input\n", shell(t, Spec{Ranks: 3, Stdin: r, Label: true}, "cat").stdout)
}

func TestLostOutputIsAnError(t *testing.T) {
	full, err := os.OpenFile("/dev/full", os.O_WRONLY, 0)
	require.NoError(t, err)
	defer full.Close()
	_, err = Run(t.Context(), Spec{Ranks: 2, Command: []string{"echo", "x"}, Stdout: full})
	require.ErrorIs(t, err, syscall.ENOSPC)
}

func TestSurvivorsHaveTheirGraceAndNoMore(t *testing.T) {
	o := shell(t, Spec{Ranks: 2, Grace: time.Minute}, `[ $PMI_RANK = 1 ] && exit 3; sleep 0.2; echo done`)
	require.Equal(t, "rank 1 exited with status 3", o.failure())
	require.Equal(t, "done\n", o.stdout)

	o = shell(t, Spec{Ranks: 2, Grace: time.Millisecond}, `[ $PMI_RANK = 1 ] && kill -SEGV $$; sleep 600`)
	require.Equal(t, "rank 1 was killed by signal 11 (SIGSEGV)", o.failure())
	require.True(t, o.Exits[0].Killed)
}

func TestBlameGoesToTheCauseThoughItEndsLast(t *testing.T) {
	o := shell(t, Spec{Ranks: 2, Dir: t.TempDir(), Grace: time.Minute}, `
		if [ $PMI_RANK = 1 ]; then `+finalize("failed=1")+` touch failed; sleep 0.3; exit 7; fi
		until [ -e failed ]; do sleep 0.01; done; `+finalize("")+` exit 1`)
	require.Equal(t, "rank 1 exited with status 7", o.failure())
}

func TestKeepGoing(t *testing.T) {
	spec := Spec{Ranks: 3, KeepGoing: true, Grace: time.Millisecond}
	const victim = `[ $PMI_RANK = 1 ] && kill -KILL $$; echo cmd=barrier_in >&3; read -r reply <&3; sleep 0.2;`
	o := shell(t, spec, victim)
	require.Empty(t, o.failure())
	require.Equal(t, "weft run: rank 1 was killed by signal 9 (SIGKILL); the others go on\n", o.stderr)

	o = shell(t, spec, victim+finalize("")+`exit $PMI_RANK`)
	require.Equal(t, "rank 2 exited with status 2", o.failure())
	require.NotEmpty(t, shell(t, spec, "exit 1").failure())
}

func TestSignalsArePassedOn(t *testing.T) {
	signals := make(chan os.Signal, 4)
	onceReady := func(send ...os.Signal) Spec {
		ready := 0
		return Spec{Ranks: 2, Signals: signals, Stdout: &writerFunc{func([]byte) {
			if ready++; ready == 2 {
				for _, s := range send {
					signals <- s
				}
			}
		}}}
	}
	o := shell(t, onceReady(syscall.SIGUSR1), `trap 'exit 0' USR1; echo; while :; do sleep 0.1; done`)
	require.Empty(t, o.failure())

	o = shell(t, onceReady(syscall.SIGTERM), `echo; kill -STOP $$`)
	require.Contains(t, o.failure(), "SIGTERM")

	o = shell(t, onceReady(syscall.SIGINT, syscall.SIGINT), `trap '' INT; echo; sleep 600`)
	require.Contains(t, o.failure(), "SIGKILL")
}

func TestDaemonDoesNotHoldUpTheEnd(t *testing.T) {
	var output []byte
	slow := &writerFunc{func(b []byte) { time.Sleep(20 * time.Millisecond); output = append(output, b...) }}
	o := shell(t, Spec{Ranks: 1, Stdout: slow, Dir: t.TempDir()},
		`setsid sh -c 'echo $$ >&2; touch up; exec sleep 600' & until [ -e up ]; do sleep 0.01; done; seq 20000`)
	daemon, err := strconv.Atoi(strings.TrimSpace(o.stderr))
	require.NoError(t, err)
	require.NoError(t, syscall.Kill(daemon, syscall.SIGKILL))
	require.Equal(t, 20000, bytes.Count(output, []byte("\n")))
}

func TestNoDescriptorIsLeftOrLeaked(t *testing.T) {
	shell(t, Spec{Ranks: 1}, "true")
	before, err := os.ReadDir("/proc/self/fd")
	require.NoError(t, err)
	o := shell(t, Spec{Ranks: 3}, `ls -l /proc/$$/fd`)
	require.Equal(t, 3, strings.Count(o.stdout, "socket:"))

	notProgram := t.TempDir() + "/text"
	require.NoError(t, os.WriteFile(notProgram, []byte("text"), 0o700))
	_, err = Run(t.Context(), Spec{Ranks: 2, Command: []string{notProgram}})
	require.ErrorIs(t, err, syscall.ENOEXEC)

	after, err := os.ReadDir("/proc/self/fd")
	require.NoError(t, err)
	require.Len(t, after, len(before))
}
