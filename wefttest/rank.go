package wefttest

import (
	"errors"
	"fmt"
	"os"
	"runtime/pprof"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weft-hpc/weft"
)

// What the parent tells a rank, and the line by which the rank answers.
const (
	callVariable     = "WEFT_TEST_CALL"
	deadlineVariable = "WEFT_TEST_DEADLINE" // in Unix nanoseconds
	verdictPrefix    = "wefttest verdict "
)

var inBody atomic.Bool

// runAsRank is Run in a process that the parent started for this very call. It does not return.
func (p *plan) runAsRank(t *testing.T) {
	deadline, err := strconv.ParseInt(os.Getenv(deadlineVariable), 10, 64)
	if err != nil {
		t.Fatalf("wefttest: %s: %v", deadlineVariable, err)
	}
	watchdog := startWatchdog(time.Until(time.Unix(0, deadline)))
	before, err := takeInventory()
	if err != nil {
		t.Fatal("wefttest: ", err)
	}
	world, err := weft.Init()
	if err != nil {
		t.Fatal(err)
	}

	returned := false
	t.Cleanup(func() {
		defer watchdog.Stop()
		inBody.Store(false)
		// A body that was cut short leaves by exiting, which fails every call that waits for it.
		if returned || t.Skipped() {
			closeWorld(t, world, before)
		}
		v := verdictOf(t)
		if returned && v == skipped {
			v = passed // the skip is ours
		}
		if returned || v != passed { // and otherwise it is panicking
			fmt.Printf("\n%s%d\n", verdictPrefix, v)
		}
	})
	inBody.Store(true)
	p.body(t, world)
	returned = true
	t.SkipNow() // the rest of the test is the parent's
}

func closeWorld(t *testing.T, world *weft.Comm, before inventory) {
	// The death of another rank is for the parent to judge.
	if err := world.Close(); err != nil && !errors.As(err, new(*weft.RankError)) {
		t.Error("closing the world: ", err)
	}
	if t.Failed() {
		return
	}
	if err := before.leaks(); err != nil {
		t.Error("left after the world closed: ", err)
	}
}

// startWatchdog ends the process after limit, with the stacks of all its goroutines.
func startWatchdog(limit time.Duration) *time.Timer {
	return time.AfterFunc(limit, func() {
		fmt.Fprintln(os.Stderr, "wefttest: out of time")
		_ = pprof.Lookup("goroutine").WriteTo(os.Stderr, 2)
		time.Sleep(time.Second) // our exit would free the other ranks before they show where they are stuck
		os.Exit(1)
	})
}
