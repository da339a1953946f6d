package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"os/signal"
	"syscall"

	"github.com/weft-hpc/weft/internal/config"
	"github.com/weft-hpc/weft/internal/launch"
)

const runUsage = `Usage: weft run -n N [OPTIONS] PROGRAM [ARGUMENTS]

Starts N ranks of PROGRAM on this machine. On a cluster, use srun --mpi=pmi2 or mpiexec instead.

  -n N              the number of ranks
  --hosts K         treat the ranks as K hosts, which reach each other through the network
  --ghosts G        start G more processes on each host, to serve one-sided operations
  --bind core|none  core, the default, divides the cores among the processes if there are enough
  --label           begin each line of output with its rank
  --keep-going      if a rank dies, let the others finish, and succeed if they do

Output is forwarded by whole lines, rank 0 gets standard input, and signals are passed on. Unless
you set GOMAXPROCS, it is each rank's share of the cores plus one. When a rank fails, the others
have 5 s to end, and the exit status is that rank's.

Example: weft run -n 4 --label ./solver -steps 100
`

// The statuses that a shell gives for the same troubles.
const exitCannotRun, exitNotFound = 126, 127

func runCommand(args []string) int {
	spec, err := parseRun(args)
	if errors.Is(err, flag.ErrHelp) {
		fmt.Print(runUsage)
		return 0
	}
	if err != nil {
		fmt.Fprintf(os.Stderr, "weft run: %v\nSee \"weft run --help\".\n", err)
		return exitUsage
	}
	spec.Stdin, spec.Stdout, spec.Stderr, spec.Signals = os.Stdin, os.Stdout, os.Stderr, catchSignals()

	result, err := launch.Run(context.Background(), spec)
	if err != nil {
		return reportLaunchError(spec.Command[0], err)
	}
	failure, failed := result.Failure()
	if !failed {
		return 0
	}
	if failure.Signal != syscall.SIGPIPE { // as in a shell, "| head" is nothing to complain of
		fmt.Fprintf(os.Stderr, "weft run: %v%s\n", failure, killedRemark(result, failure))
	}
	return failure.Status()
}

func parseRun(args []string) (launch.Spec, error) {
	spec := launch.Spec{Bind: true}
	// Read here, a mistyped setting is reported once and not by every rank.
	settings, settingsErr := config.FromEnv()

	flags := flag.NewFlagSet("run", flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.IntVar(&spec.Ranks, "n", 0, "")
	flags.IntVar(&spec.Ranks, "np", 0, "") // mpirun's spelling
	flags.IntVar(&spec.Hosts, "hosts", 1, "")
	flags.IntVar(&spec.Ghosts, "ghosts", settings.Ghosts, "")
	flags.BoolVar(&spec.Label, "label", false, "")
	flags.BoolVar(&spec.KeepGoing, "keep-going", false, "")
	flags.Func("bind", "", func(value string) error {
		if spec.Bind = value == "core"; !spec.Bind && value != "none" {
			return errors.New("use core or none")
		}
		return nil
	})
	if err := flags.Parse(args); err != nil {
		return spec, err
	}
	spec.Command = flags.Args()
	if spec.Ghosts != settings.Ghosts {
		spec.Env = []string{"WEFT_GHOSTS="}
	}
	switch {
	case spec.Ranks == 0:
		return spec, errors.New("give the number of ranks, at least 1, with -n before the program")
	case spec.Hosts == 0:
		return spec, errors.New("--hosts must be at least 1")
	}
	return spec, errors.Join(spec.Check(), settingsErr)
}

// catchSignals returns the signals to pass on. One that is ignored, as under nohup, stays so.
func catchSignals() <-chan os.Signal {
	signals := make(chan os.Signal, 16)
	for _, s := range []os.Signal{
		syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT,
		syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGTSTP, syscall.SIGCONT,
	} {
		if !signal.Ignored(s) {
			signal.Notify(signals, s)
		}
	}
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) // a closed stdout is then only an error
	return signals
}

func reportLaunchError(program string, err error) int {
	hint := ""
	if info, statErr := os.Stat(program); statErr == nil && !info.IsDir() && errors.Is(err, exec.ErrNotFound) {
		hint = fmt.Sprintf("; for the file here, write ./%s", program)
	}
	fmt.Fprintf(os.Stderr, "weft run: %v%s\n", err, hint)
	switch {
	case errors.Is(err, exec.ErrNotFound), errors.Is(err, fs.ErrNotExist):
		return exitNotFound
	case errors.Is(err, fs.ErrPermission), errors.Is(err, syscall.ENOEXEC), errors.Is(err, syscall.EISDIR):
		return exitCannotRun
	}
	return 1
}

func killedRemark(result launch.Result, failure launch.Exit) string {
	killed := 0
	for _, exit := range result.Exits {
		if exit.Killed {
			killed++
		}
	}
	if killed == 0 || failure.Killed {
		return ""
	}
	return fmt.Sprintf("; killed %d more that had not ended", killed)
}
