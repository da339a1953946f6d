package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"os"

	"github.com/weft-hpc/weft/internal/config"
	"github.com/weft-hpc/weft/internal/doctor"
)

const doctorUsage = `Usage: weft doctor [--counters] [--mlx5]

Says what this host offers a job with the current WEFT_ settings, and how to fix what it lacks.
Run it as the job runs: as the same user, in the same container, under the same launcher.

  --counters   list every counter of each RDMA port, not only the errors
  --mlx5       run the self-test of the mlx5 offload executor, for up to 5 s

A warning means that jobs run, but may be slower than they could be. A problem means that they
fail, and makes the exit status 1.
`

func doctorCommand(args []string) int {
	var options doctor.Options
	flags := flag.NewFlagSet("doctor", flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.BoolVar(&options.Counters, "counters", false, "")
	flags.BoolVar(&options.MLX5, "mlx5", false, "")
	err := flags.Parse(args)
	if err == nil && flags.NArg() > 0 {
		err = fmt.Errorf("unexpected argument %q", flags.Arg(0))
	}
	switch {
	case errors.Is(err, flag.ErrHelp):
		fmt.Print(doctorUsage)
		return 0
	case err != nil:
		fmt.Fprintf(os.Stderr, "weft doctor: %v\n\n%s", err, doctorUsage)
		return exitUsage
	}

	settings, err := config.FromEnv()
	report := doctor.Report{{Severity: doctor.Problem, Topic: "settings", Text: fmt.Sprint(err)}}
	if err == nil {
		report = doctor.Examine(settings, options)
	}
	fmt.Print(report)
	if !report.Healthy() {
		return 1
	}
	return 0
}
