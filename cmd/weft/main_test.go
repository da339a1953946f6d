package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weft-hpc/weft"
	"github.com/weft-hpc/weft/nbc"
)

// TestMain makes the test binary the weft command when its first argument is not a flag, and a
// program to launch when that argument is "program".
func TestMain(m *testing.M) {
	switch {
	case len(os.Args) == 3 && os.Args[1] == "program":
		if err := weft.Run(programs[os.Args[2]]); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
	case len(os.Args) > 1 && !strings.HasPrefix(os.Args[1], "-"):
		main()
	default:
		os.Setenv("GORACE", "atexit_sleep_ms=0 "+os.Getenv("GORACE"))
		m.Run()
	}
}

var programs = map[string]func(*weft.Comm) error{
	"sum": printSum,
	"parent": func(world *weft.Comm) error {
		child := exec.Command(os.Args[0], "program", "sum")
		child.Stdout, child.Stderr = os.Stdout, os.Stderr
		return errors.Join(child.Run(), printSum(world))
	},
	"fail": func(world *weft.Comm) error {
		if world.Rank() == 1 {
			return errors.New("the input is wrong")
		}
		return printSum(world)
	},
	"panic": func(world *weft.Comm) error {
		if world.Rank() == 1 {
			defer world.Close()
			panic("the matrix is singular")
		}
		return printSum(world)
	},
}

func printSum(world *weft.Comm) error {
	sum := []int{world.Rank() + 1}
	if err := nbc.Allreduce(world, sum, sum, weft.Sum).Wait(); err != nil {
		return err
	}
	fmt.Printf("rank %d of %d has %d\n", world.Rank(), world.Size(), sum[0])
	return nil
}

// sums is what printSum prints on a job of the given size.
func sums(size int) (lines []string) {
	for rank := range size {
		lines = append(lines, fmt.Sprintf("rank %d of %d has %d", rank, size, size*(size+1)/2))
	}
	return lines
}

func lines(text string) []string { return strings.Split(strings.TrimSuffix(text, "\n"), "\n") }

func testBinary(t *testing.T) string {
	path, err := os.Executable()
	require.NoError(t, err)
	return path
}

// bounded returns a command that is killed when the test ends, or after two minutes.
func bounded(t *testing.T, name string, args ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.WaitDelay = 10 * time.Second
	return cmd
}

func weftCommand(t *testing.T, args ...string) *exec.Cmd { return bounded(t, testBinary(t), args...) }

// finish runs a command to its end.
func finish(t *testing.T, cmd *exec.Cmd) (stdout, stderr string, status int) {
	t.Helper()
	var out, errs strings.Builder
	cmd.Stdout, cmd.Stderr = &out, &errs
	if err := cmd.Run(); !errors.As(err, new(*exec.ExitError)) {
		require.NoError(t, err)
	}
	return out.String(), errs.String(), cmd.ProcessState.ExitCode()
}

func TestEveryCommandHasHelp(t *testing.T) {
	overview, _, status := finish(t, weftCommand(t, "help"))
	require.Zero(t, status)
	for _, c := range commands {
		require.Contains(t, overview, c.summary)
		for _, args := range [][]string{{"help", c.name}, {c.name, "-h"}, {c.name, "-help"}} {
			stdout, _, status := finish(t, weftCommand(t, args...))
			require.Zero(t, status, args)
			require.Contains(t, stdout, "Usage: weft "+c.name)
		}
	}
	again, _, _ := finish(t, weftCommand(t, "help", "help"))
	require.Equal(t, overview, again)
	_, stderr, status := finish(t, weftCommand(t, "rnu"))
	require.Equal(t, exitUsage, status)
	require.Contains(t, stderr, overview)
}

func TestVersion(t *testing.T) {
	stdout, _, status := finish(t, weftCommand(t, "version"))
	require.Zero(t, status)
	require.Regexp(t, `^weft .*, wire format \d+, go1\.\S+ linux/\w+ with(out)? cgo\n$`, stdout)
}
