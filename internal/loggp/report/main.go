// Report prints the cost model's predictions as Markdown tables.
//
//	go run ./internal/loggp/report                       the table's choices at 1,024 to 65,536 ranks
//	go run ./internal/loggp/report -compare -ranks 1024  every algorithm, to set the table's thresholds
package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/weft-hpc/weft/internal/loggp"
	"github.com/weft-hpc/weft/internal/sched"
)

func main() {
	if err := run(os.Args[1:], os.Stdout); err != nil && !errors.Is(err, flag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "report:", err)
		os.Exit(2)
	}
}

const element = 8

// report is what the command line asks for.
type report struct {
	out          io.Writer
	ranks, bytes []int
	kinds        []sched.Kind
	perHost      int
	ud, ordered  bool
}

func run(args []string, out io.Writer) error {
	r := report{out: out, ranks: []int{1024, 8192, 65536}}
	for k := sched.Barrier; k < sched.Gatherv; k++ {
		r.kinds = append(r.kinds, k)
	}
	flags := flag.NewFlagSet("report", flag.ContinueOnError)
	flags.Func("ranks", "rank `counts`, with commas (default 1024,8192,65536)", numbers(&r.ranks))
	flags.Func("bytes", "`lengths` of the buffer, or of one rank's block, with commas", numbers(&r.bytes))
	flags.Func("collective", "model only the collective of this `name`", r.only)
	flags.IntVar(&r.perHost, "per-host", 32, "ranks on each host")
	flags.BoolVar(&r.ud, "ud", false, "use datagrams instead of reliable connections")
	flags.BoolVar(&r.ordered, "ordered", false, "reduce in rank order")
	compare := flags.Bool("compare", false, "model every algorithm, not only the table's")
	if err := flags.Parse(args); err != nil {
		return err
	}
	if flags.NArg() > 0 {
		return fmt.Errorf("unexpected argument %q; see -help", flags.Arg(0))
	}
	for _, ranks := range r.ranks {
		if r.perHost < 1 || ranks < 1 || ranks > 1<<20 || ranks%r.perHost != 0 {
			return fmt.Errorf("-ranks %d must be a multiple of -per-host %d, from 1 to 1048576", ranks, r.perHost)
		}
	}
	for _, bytes := range r.bytes {
		if bytes < 0 || bytes > 1<<40 || bytes%element != 0 {
			return fmt.Errorf("-bytes %d must be a multiple of %d, from 0 to 1 TiB", bytes, element)
		}
	}
	if *compare {
		return r.compare()
	}
	return r.summarise()
}

func numbers(list *[]int) func(string) error {
	return func(text string) error {
		*list = nil
		for field := range strings.SplitSeq(text, ",") {
			n, err := strconv.Atoi(field)
			if err != nil {
				return err
			}
			*list = append(*list, n)
		}
		return nil
	}
}

func (r *report) only(name string) error {
	i := slices.IndexFunc(r.kinds, func(k sched.Kind) bool { return strings.EqualFold(k.String(), name) })
	if i < 0 {
		return fmt.Errorf("use one of %v", r.kinds)
	}
	r.kinds = r.kinds[i : i+1]
	return nil
}

func (r *report) machine(ranks int) loggp.Machine {
	if r.ud {
		return loggp.UD(ranks/r.perHost, r.perHost)
	}
	return loggp.RC(ranks/r.perHost, r.perHost)
}

// calls returns a collective at the lengths asked for, or else at these: buffers for the collectives
// that have one, and blocks for those that have one for each rank.
func (r *report) calls(kind sched.Kind, buffers, blocks []int) (calls []sched.Call) {
	lengths := buffers
	switch {
	case kind == sched.Barrier:
		lengths = []int{0}
	case r.bytes != nil:
		lengths = r.bytes
	case kind >= sched.Gather && kind <= sched.Alltoall || kind == sched.ReduceScatter:
		lengths = blocks
	}
	for _, bytes := range lengths {
		calls = append(calls, sched.Call{Kind: kind, Ordered: r.ordered, Element: element, Bytes: bytes})
	}
	return calls
}

// summarise prints the table's choice for each call and rank count.
func (r *report) summarise() error {
	heads := []string{"Collective", "Bytes"}
	for _, ranks := range r.ranks {
		heads = append(heads, fmt.Sprintf("%d ranks", ranks))
	}
	r.header(heads)
	for _, kind := range r.kinds {
		for _, call := range r.calls(kind, []int{8, 1 << 20}, []int{8, 16 << 10}) {
			cells := []string{kind.String(), strconv.Itoa(call.Bytes)}
			for _, ranks := range r.ranks {
				p, err := r.machine(ranks).Predict(call, "")
				text, err := describe(p, err)
				if err != nil {
					return err
				}
				cells = append(cells, fmt.Sprintf("%s, %s", text, p.Algorithm))
			}
			r.row(cells)
		}
	}
	return nil
}

// compare prints every algorithm that suits each call, with the table's choice in bold.
func (r *report) compare() error {
	for _, ranks := range r.ranks {
		m := r.machine(ranks)
		for _, kind := range r.kinds {
			fmt.Fprintf(r.out, "\n%v on %d ranks, %d to a host\n\n", kind, ranks, r.perHost)
			heads := []string{"Bytes"}
			for _, a := range sched.Algorithms(kind) {
				heads = append(heads, string(a))
			}
			r.header(heads)
			for _, call := range r.calls(kind, []int{8, 1 << 10, 16 << 10, 256 << 10, 4 << 20, 64 << 20}, []int{8, 256, 4 << 10, 64 << 10}) {
				cells, err := compareCall(m, call)
				if err != nil {
					return err
				}
				r.row(cells)
			}
		}
	}
	return nil
}

func compareCall(m loggp.Machine, call sched.Call) ([]string, error) {
	cells := []string{strconv.Itoa(call.Bytes)}
	for _, a := range sched.Algorithms(call.Kind) {
		if m.Choice(call, a) != a {
			cells = append(cells, "unsuited")
			continue
		}
		text, err := describe(m.Predict(call, a))
		if err != nil {
			return nil, err
		}
		if a == m.Choice(call, "") {
			text = "**" + text + "**"
		}
		cells = append(cells, text)
	}
	return cells, nil
}

// describe gives a prediction's time, and in brackets its peers.
func describe(p loggp.Prediction, err error) (string, error) {
	if errors.Is(err, loggp.ErrTooLarge) {
		return "too large to model", nil
	}
	time, units := p.Time/1000, []string{"µs", "ms", "s"}
	for time >= 999.5 && len(units) > 1 {
		time, units = time/1000, units[1:]
	}
	return fmt.Sprintf("%.3g %s (%d)", time, units[0], p.Peers), err
}

func (r *report) header(heads []string) {
	r.row(heads)
	fmt.Fprintln(r.out, strings.Repeat("|---", len(heads))+"|")
}

func (r *report) row(cells []string) { fmt.Fprintln(r.out, "|", strings.Join(cells, " | "), "|") }
