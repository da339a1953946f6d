package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log"
	"math"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// hopeless is how many times slower than the best peer another must be to sit out a row's later
// rounds. It is twice the largest swing seen between rounds, so the best peer stays the same.
const hopeless = 10

var errTimeLimit = errors.New("no result within the time limit")

// A runner times one library on one row, in nanoseconds.
type runner func(l library) (float64, error)

// measure times the libraries on one row back to back, once each round, starting with another each time.
func measure(ctx context.Context, s set, r row, libraries []library, rounds int, run runner) (result, error) {
	res := result{Set: s.name, Row: r}
	field := slices.DeleteFunc(slices.Clone(libraries), func(l library) bool { return !l.runs(s.fabric, r) })
	failures := map[library]int{}
	for turn := range rounds {
		times, overran := round{}, map[library]bool{}
		for i := range field {
			l := field[(i+turn)%len(field)]
			ns, err := run(l)
			if ctx.Err() != nil {
				return res, ctx.Err()
			}
			if err != nil {
				log.Printf("%s on %s: %v", titles[l], r.label(), err)
				failures[l]++
				overran[l] = errors.Is(err, errTimeLimit)
				res.Failed = append(res.Failed, l)
				continue
			}
			times[l] = ns
		}
		res.Rounds = append(res.Rounds, times)
		if floor := floorOf(s, r); floor != nil {
			ns, err := floor(r.Bytes)
			if err != nil {
				return res, fmt.Errorf("measuring the floor of %s: %w", r, err)
			}
			res.Floors = append(res.Floors, ns)
		}
		field = slices.DeleteFunc(field, func(l library) bool {
			best := times.bestPeer()
			outclassed := times[l] > hopeless*best || overran[l] && !math.IsInf(best, 1)
			return failures[l] > 1 || l != weft && outclassed
		})
	}
	return res, nil
}

// runRow starts one job and returns the time that it prints.
func (w workspace) runRow(ctx context.Context, l library, s set, r row) (float64, error) {
	cores, err := allowedCores()
	if err != nil {
		return 0, err
	}
	var confine []string
	if s.cores > 0 && s.cores < len(cores) {
		cores = cores[:s.cores]
		list := make([]string, len(cores))
		for i, core := range cores {
			list[i] = strconv.Itoa(core)
		}
		confine = []string{"taskset", "--cpu-list", strings.Join(list, ",")}
	}
	args, env := l.command(w, s.fabric, r, r.Ranks > len(cores))
	args = append(confine, args...)

	limit := r.limit(s.fabric)
	ctx, cancel := context.WithTimeoutCause(ctx, limit, fmt.Errorf("%w of %v", errTimeLimit, limit))
	defer cancel()
	cmd := interruptible(ctx, args[0], args[1:]...)
	cmd.Env = append(os.Environ(), env...)
	output := &jobOutput{row: r, onResult: func() {
		if l != weft {
			time.AfterFunc(time.Second, cancel) // MPICH on soft-RoCE can spin for ever in MPI_Finalize
		}
	}}
	cmd.Stdout, cmd.Stderr = output, output
	if err = cmd.Run(); output.ns > 0 && (err == nil || l != weft) {
		return output.ns, nil
	}
	if ctx.Err() != nil {
		return 0, context.Cause(ctx)
	}
	if err == nil {
		err = errors.New("printed no result")
	}
	return 0, fmt.Errorf("%w\n%.600s", err, bytes.TrimSpace(output.text))
}

// A jobOutput keeps what a job prints, and finds the line "ROW NANOSECONDS" in it.
type jobOutput struct {
	row      row
	onResult func()
	text     []byte
	scanned  int
	ns       float64 // zero until found
}

func (o *jobOutput) Write(p []byte) (int, error) {
	o.text = append(o.text, p...)
	whole := bytes.LastIndexByte(o.text, '\n') + 1
	for line := range strings.Lines(string(o.text[o.scanned:whole])) {
		text, ours := strings.CutPrefix(line, o.row.String()+" ")
		if ns, err := strconv.ParseFloat(strings.TrimSpace(text), 64); ours && err == nil {
			o.ns = ns
			o.onResult()
		}
	}
	o.scanned = whole
	return len(p), nil
}

// interruptible returns a command that is asked to stop when ctx ends, so that a launcher can end
// its ranks, and is killed if it does not.
func interruptible(ctx context.Context, name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.WaitDelay = 6 * time.Second
	return cmd
}
