// Compare times Weft beside Open MPI, MPICH and MVAPICH and prints the result as Markdown.
// ../README.md describes the method.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"syscall"

	"github.com/prometheus/procfs"
)

const usage = `Usage: go run ./benchmarks/compare [flags]

Times Weft beside Open MPI, MPICH and MVAPICH, row by row and interleaved, and prints Markdown.
Peers that are not yet in ~/.cache/weft/peers are installed there with micromamba.
Run nothing else meanwhile.

  go run ./benchmarks/compare -sets messages -rows 'pingpong/8$' -rounds 3
  go run ./benchmarks/compare -save main.json
  go run ./benchmarks/compare -load main.json,wide.json -svg chart.svg

Flags:
`

type options struct {
	sets, rows, peers string
	rounds            int
	list              bool
	svg, save, load   string
}

func main() {
	log.SetFlags(0)
	log.SetPrefix("compare: ")
	var o options
	flag.StringVar(&o.sets, "sets", mainSets, "the `sets` to run; there are also soft-roce, wide and sweep")
	flag.StringVar(&o.rows, "rows", "", "run only the rows that match this `regexp`")
	flag.StringVar(&o.peers, "peers", "openmpi,mpich,mvapich", "the `peers` to run, or none")
	flag.IntVar(&o.rounds, "rounds", 5, "how often each library runs each row")
	flag.BoolVar(&o.list, "list", false, "print the chosen rows and run nothing")
	flag.StringVar(&o.svg, "svg", "", "draw the ratios in this `file`")
	flag.StringVar(&o.save, "save", "", "keep every measurement in this JSON `file`")
	flag.StringVar(&o.load, "load", "", "report these saved `files` instead of measuring; later ones replace rows")
	flag.Usage = func() {
		fmt.Fprint(flag.CommandLine.Output(), usage)
		flag.PrintDefaults()
	}
	flag.Parse()
	if flag.NArg() > 0 {
		log.Fatalf("unexpected argument %q: choose with -sets and -rows", flag.Arg(0))
	}
	if err := run(o); err != nil {
		log.Fatal(err)
	}
}

func run(o options) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	var r report
	var err error
	if o.load == "" {
		err = compare(ctx, o, &r)
	} else {
		for path := range strings.SplitSeq(o.load, ",") {
			if err := r.load(path); err != nil {
				return err
			}
		}
		table{os.Stdout, r.Peers}.print(&r)
	}
	if len(r.Results) == 0 {
		return err
	}
	// What an interrupted run did measure is worth keeping.
	if o.save != "" {
		err = errors.Join(err, r.save(o.save))
	}
	if o.svg != "" {
		err = errors.Join(err, os.WriteFile(o.svg, []byte(chart(&r)), 0o644))
	}
	for _, res := range r.Results {
		if slices.Contains(res.Failed, weft) {
			err = errors.Join(err, fmt.Errorf("a run of Weft failed on %s in %s", res.Row.label(), res.Set))
		}
	}
	return err
}

// compare measures what the options choose into r, and prints each row as it ends.
func compare(ctx context.Context, o options, r *report) error {
	match, err := regexp.Compile(o.rows)
	if err != nil {
		return fmt.Errorf("-rows: %w", err)
	}
	chosen, err := selectSets(o.sets, match)
	if err != nil {
		return err
	}
	if r.Peers, err = selectPeers(o.peers); err != nil {
		return err
	}
	if o.rounds < 1 {
		return fmt.Errorf("-rounds is %d: it must be at least 1", o.rounds)
	}
	if o.list {
		for _, s := range chosen {
			for _, row := range s.rows {
				fmt.Printf("%-12s %s\n", s.name, row.label())
			}
		}
		return nil
	}

	programs, inGuest := os.LookupEnv(programsVariable)
	w := workspace{cache: filepath.Dir(programs), programs: programs}
	if !inGuest {
		w, err = newWorkspace(ctx, r.Peers)
		defer os.RemoveAll(w.programs)
		if err != nil {
			return err
		}
	}
	r.Machine = describeMachine(w, r.Peers, o.rounds)
	fmt.Println(r.Machine)
	t := table{os.Stdout, r.Peers}
	for _, s := range chosen {
		t.begin(s)
		if s.fabric == softRoCE && !inGuest {
			results, err := w.measureInGuest(ctx, s, o)
			if err != nil {
				return err
			}
			r.Results = append(r.Results, results...)
			for _, res := range results {
				t.row(res)
			}
			continue
		}
		for _, row := range s.rows {
			res, err := measure(ctx, s, row, append([]library{weft}, r.Peers...), o.rounds,
				func(l library) (float64, error) { return w.runRow(ctx, l, s, row) })
			if err != nil {
				return err
			}
			r.Results = append(r.Results, res)
			t.row(res)
		}
	}
	t.end(r)
	return nil
}

// describeMachine says what the figures were taken on, with any setting that departs from Weft's defaults.
func describeMachine(w workspace, peers []library, rounds int) string {
	processor := runtime.GOARCH
	if proc, err := procfs.NewDefaultFS(); err == nil {
		if cpus, err := proc.CPUInfo(); err == nil && len(cpus) > 0 && cpus[0].ModelName != "" {
			processor = cpus[0].ModelName
		}
	}
	parts := []string{fmt.Sprintf("%d cores of %s", runtime.NumCPU(), processor), runtime.Version()}
	for _, peer := range peers {
		parts = append(parts, strings.TrimSpace(titles[peer]+" "+w.version(peer)))
	}
	for _, setting := range os.Environ() {
		if strings.HasPrefix(setting, "WEFT_") && !strings.HasPrefix(setting, "WEFT_TOKEN=") {
			parts = append(parts, setting)
		}
	}
	return fmt.Sprintf("%s. Rounds: %d.", strings.Join(parts, ", "), rounds)
}
