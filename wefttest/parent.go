package wefttest

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/weft-hpc/weft/internal/launch"
)

// A rank ends itself at the deadline. One too stuck for that gets SIGQUIT, on which Go's runtime
// prints its stacks, and at last SIGKILL.
const quitAfter, killAfter = 4 * time.Second, 7 * time.Second

// startDir is where the test binary started, and so where its ranks do, whatever t.Chdir has done.
var startDir, _ = os.Getwd()

func (p *plan) spec(command []string) launch.Spec {
	return launch.Spec{
		Command: command, Dir: startDir, Ranks: p.ranks, Hosts: p.hosts, Ghosts: p.ghosts,
		KeepGoing: len(p.mayDie) > 0, Label: true,
	}
}

// deadline leaves time to report before go test's own limit.
func (p *plan) deadline(t *testing.T) time.Time {
	limit := p.timeout
	if end, ok := t.Deadline(); ok {
		left := time.Until(end)
		limit = min(limit, max(left-killAfter-time.Second, left/2))
	}
	return time.Now().Add(limit)
}

// launch starts the ranks on this machine and reports on them.
func (p *plan) launch(t *testing.T) verdict {
	t.Helper()
	binary, err := os.Executable()
	if err != nil {
		t.Error("wefttest: ", err)
		return failed
	}
	start, deadline := time.Now(), p.deadline(t)
	spec := p.spec(slices.Concat(p.wrap, strings.Fields(os.Getenv("WEFT_TEST_WRAP")), []string{binary}, rankArguments(t.Name())))
	spec.Env = append([]string{
		callVariable + "=" + p.call,
		fmt.Sprint(deadlineVariable, "=", deadline.UnixNano()),
		"GORACE=atexit_sleep_ms=0 " + os.Getenv("GORACE"), // or each rank idles for a second
	}, p.env...)
	output := newTranscripts()
	signals := make(chan os.Signal, 1)
	spec.Stdout, spec.Stderr, spec.Signals = output, output, signals

	defer time.AfterFunc(time.Until(deadline)+quitAfter, func() { signals <- syscall.SIGQUIT }).Stop()
	ctx, cancel := context.WithDeadline(context.Background(), deadline.Add(killAfter))
	defer cancel()
	result, err := launch.Run(ctx, spec)
	if err != nil {
		t.Error("wefttest: ", err)
		return failed
	}

	v := p.report(t, result, output)
	if v == failed && time.Now().After(deadline) {
		t.Errorf("wefttest: the ranks did not finish within %v", deadline.Sub(start).Round(time.Millisecond))
	}
	return v
}

// report logs the processes' output, that of the first to fail first.
func (p *plan) report(t *testing.T, result launch.Result, output *transcripts) verdict {
	t.Helper()
	overall := undecided
	for _, exit := range result.ByBlame() {
		heard := output.of(exit.Rank)
		text := heard.text()
		switch problem := p.judge(exit, heard.verdict); {
		case problem != "":
			t.Errorf("%s\n%s", problem, text)
			overall = failed
		case text != "":
			t.Logf("rank %d:\n%s", exit.Rank, text)
		}
		overall = max(overall, heard.verdict)
	}
	if overall == undecided {
		t.Error("wefttest: no rank lived to finish the body")
		return failed
	}
	return overall
}

// judge says what went wrong in a process, if anything did.
func (p *plan) judge(exit launch.Exit, v verdict) string {
	switch {
	case v == failed:
		return fmt.Sprintf("rank %d failed:", exit.Rank)
	case exit.Killed:
		return fmt.Sprintf("rank %d did not end, and was killed", exit.Rank)
	case slices.Contains(p.mayDie, exit.Rank) && (v == undecided || exit.Signal != 0):
		return ""
	case exit.Status() != 0:
		return exit.String()
	case v == undecided && !exit.Ghost:
		return fmt.Sprintf("rank %d exited without finishing the body: it called os.Exit, or never came to %s", exit.Rank, p.call)
	}
	return ""
}
