package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/weft-hpc/weft"
	"github.com/weft-hpc/weft/internal/bench"
	"github.com/weft-hpc/weft/internal/boot"
	"github.com/weft-hpc/weft/internal/config"
	"github.com/weft-hpc/weft/internal/launch"
)

const benchUsage = `Usage: weft bench [OPTIONS] [OPERATION[/SIZE] ...]

Measures Weft through its public interface, on ordinary slices. WEFT_ settings apply.

OPERATION/SIZE is a row, and prints its nanoseconds for one iteration: the slowest rank's, in the
median of nine batches. SIZE is in bytes, such as 8, 64k or 4MiB. An OPERATION alone is swept over
sizes, and with no arguments the common ones are. Sweeps print latency, bandwidth and overlap in
the format that benchstat reads. Overlap is the share of a collective's time that is hidden while
every rank computes, so on one host it needs a spare core.

  --list        print the operations, and what one iteration of each is
  -n N          the number of ranks to start (default 2)
  --hosts K     treat the ranks as K hosts, which reach each other through the network
  --min SIZE    the first size of a sweep, from which it doubles (default 8)
  --max SIZE    the limit of a sweep (default 4MiB)
  --count C     measure everything C times; benchstat wants 6 or more (default 1)
  --batch TIME  the most that a batch should last (default 20ms)

Started by a launcher (weft run, srun, mpiexec), it measures that job instead of starting one.

Examples:
  weft bench pingpong/8 allreduce/64k
  weft bench -n 4 --hosts 2 --max 1MiB allreduce
  weft bench --count 6 > new.txt && benchstat old.txt new.txt
`

type benchRequest struct {
	plan *bench.Plan
	list bool
	job  *launch.Spec // nil inside a job
}

func benchCommand(args []string) int {
	request, err := parseBench(args)
	switch {
	case errors.Is(err, flag.ErrHelp):
		fmt.Print(benchUsage)
		return 0
	case err != nil:
		fmt.Fprintf(os.Stderr, "weft bench: %v\nSee \"weft bench --help\".\n", err)
		return exitUsage
	case request.list:
		err = bench.List(os.Stdout)
	case request.job == nil:
		err = weft.Run(func(world *weft.Comm) error { return request.plan.Run(world, os.Stdout) })
	default:
		err = launchBench(*request.job, request.plan)
	}
	if err != nil {
		fmt.Fprintf(os.Stderr, "weft bench: %v\n", err)
		return 1
	}
	return 0
}

func parseBench(args []string) (request benchRequest, err error) {
	options, spec := bench.DefaultOptions(), launch.Spec{Bind: true}
	flags := flag.NewFlagSet("bench", flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.BoolVar(&request.list, "list", false, "")
	flags.IntVar(&spec.Ranks, "n", 2, "")
	flags.IntVar(&spec.Hosts, "hosts", 1, "")
	flags.IntVar(&options.Count, "count", options.Count, "")
	flags.DurationVar(&options.Batch, "batch", options.Batch, "")
	for name, size := range map[string]*int{"min": &options.Min, "max": &options.Max} {
		flags.Func(name, "", func(text string) (err error) {
			*size, err = bench.ParseSize(text)
			return err
		})
	}
	if err := flags.Parse(args); err != nil {
		return request, err
	}
	if request.plan, err = bench.NewPlan(flags.Args(), options); err != nil {
		return request, err
	}
	settings, err := config.FromEnv()
	if err != nil {
		return request, err
	}

	shaped := false
	flags.Visit(func(f *flag.Flag) { shaped = shaped || f.Name == "n" || f.Name == "hosts" })
	if boot.Launched(settings) {
		if shaped {
			return request, errors.New("a launcher started this job, so give it the ranks and hosts, and not -n or --hosts here")
		}
		return request, nil
	}
	if spec.Ranks < 2 || spec.Hosts < 1 {
		return request, errors.New("-n must be at least 2, and --hosts at least 1")
	}
	self, err := os.Executable()
	if err != nil {
		return request, err
	}
	spec.Command = append([]string{
		self, "bench", fmt.Sprint("--min=", options.Min), fmt.Sprint("--max=", options.Max),
		fmt.Sprint("--count=", options.Count), fmt.Sprint("--batch=", options.Batch),
	}, flags.Args()...)
	spec.Ghosts, request.job = settings.Ghosts, &spec
	return request, spec.Check()
}

func launchBench(spec launch.Spec, plan *bench.Plan) error {
	spec.Stdout, spec.Stderr, spec.Signals = os.Stdout, os.Stderr, catchSignals()
	if _, err := unix.IoctlGetTermios(unix.Stderr, unix.TCGETS); err == nil { // a terminal
		progress := plan.ShowProgress(os.Stdout, os.Stderr)
		defer progress.Erase()
		spec.Stdout = progress
	}
	result, err := launch.Run(context.Background(), spec)
	if failure, failed := result.Failure(); err == nil && failed && failure.Signal != syscall.SIGPIPE {
		return fmt.Errorf("%v", failure)
	}
	return err
}
