package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/weft-hpc/weft/internal/trace"
)

const traceUsage = `Usage: weft trace [-o FILE] [--job ID] [--list] DIRECTORY

Merges the files that a job run with WEFT_TRACE=DIRECTORY left there into one timeline. Open
that in Perfetto's viewer. Files of killed ranks are used as far as they go.

  -o FILE    where to write it (DIRECTORY/timeline.json), or - for standard output
  --job ID   which of the directory's jobs to merge (the newest)
  --list     only list the jobs
`

func traceCommand(args []string) int {
	flags := flag.NewFlagSet("trace", flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	output, id, list := flags.String("o", "", ""), flags.String("job", "", ""), flags.Bool("list", false, "")
	err := flags.Parse(args)
	directory := flags.Arg(0)
	if err == nil && flags.NArg() > 0 {
		err = flags.Parse(flags.Args()[1:]) // flags may follow it too
	}
	if err == nil && (directory == "" || flags.NArg() > 0) {
		err = errors.New("name one directory")
	}
	switch {
	case errors.Is(err, flag.ErrHelp):
		fmt.Print(traceUsage)
		return 0
	case err != nil:
		fmt.Fprintf(os.Stderr, "weft trace: %v\n\n%s", err, traceUsage)
		return exitUsage
	}

	jobs, err := trace.Find(directory, warnOfTrace)
	if *output == "" {
		*output = filepath.Join(directory, "timeline.json")
	}
	switch i := slices.IndexFunc(jobs, func(j trace.Job) bool { return *id == "" || j.ID == *id }); {
	case err != nil:
	case *list:
		for _, job := range jobs {
			fmt.Println(describeJob(job))
		}
	case i < 0:
		err = fmt.Errorf("%q holds no job %q: see --list", directory, *id)
	case *output == "-":
		err = jobs[i].Merge(os.Stdout, warnOfTrace)
	default:
		err = writeTimeline(jobs[i], *output)
	}
	if err != nil {
		warnOfTrace(err)
		return 1
	}
	return 0
}

func warnOfTrace(err error) { fmt.Fprintln(os.Stderr, "weft trace:", err) }

func describeJob(job trace.Job) string {
	traced, all := job.Processes()
	return fmt.Sprintf("job %q, started %s, %d of %d processes", job.ID, time.Unix(0, job.Origin).Format(time.DateTime), traced, all)
}

func writeTimeline(job trace.Job, path string) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	if err := errors.Join(job.Merge(file, warnOfTrace), file.Close()); err != nil {
		return err
	}
	fmt.Printf("wrote %s: %s\n", path, describeJob(job))
	return nil
}
