package bench

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/weft-hpc/weft"
)

const maxCount = 1_000_000

// Options shape a Plan.
type Options struct {
	Min, Max int           // the first size of a sweep, and its limit, in bytes
	Count    int           // how often to measure each row
	Batch    time.Duration // the most that a batch should last
}

// DefaultOptions measure each row once, exactly as the twin does.
func DefaultOptions() Options { return Options{Min: 8, Max: 4 << 20, Count: 1, Batch: defaultBatch} }

// A Plan is a list of rows to measure.
type Plan struct {
	options Options
	rows    []row
	sweep   bool
}

// NewPlan takes rows (OPERATION/SIZE), or operations to sweep over sizes, or nothing for the standard sweep.
func NewPlan(args []string, o Options) (*Plan, error) {
	switch {
	case o.Count < 1 || o.Count > maxCount:
		return nil, fmt.Errorf("--count is %d: it must be from 1 to %d", o.Count, maxCount)
	case o.Batch <= 0:
		return nil, fmt.Errorf("--batch is %v: it must be positive", o.Batch)
	case o.Min > o.Max:
		return nil, fmt.Errorf("--min (%d bytes) is above --max (%d bytes)", o.Min, o.Max)
	}
	if len(args) == 0 {
		args = standardSweep
	}
	p := &Plan{options: o}
	for _, arg := range args {
		if strings.HasPrefix(arg, "-") {
			return nil, fmt.Errorf("%s follows a row: flags come first", arg)
		}
		if strings.Contains(arg, "/") {
			r, err := parseRow(arg)
			if err != nil {
				return nil, err
			}
			p.rows = append(p.rows, r)
			continue
		}
		op, err := findOperation(arg)
		if err != nil {
			return nil, err
		}
		p.rows, p.sweep = append(p.rows, sweepRows(op, o.Min, o.Max)...), true
	}
	return p, nil
}

// Run measures the rows. Every rank calls it with the same plan, and rank 0 writes the results to out.
func (p *Plan) Run(world *weft.Comm, out io.Writer) error {
	if world.Size() < 2 {
		return errors.New("the benchmarks need at least 2 ranks")
	}
	if world.Rank() != 0 {
		out = io.Discard
	}
	report := p.rowLine
	if p.sweep {
		report = p.benchmarkLine
		if _, err := io.WriteString(out, benchmarkHeader(world)); err != nil {
			return err
		}
	}
	for i := range p.length() {
		line, err := report(world, p.row(i))
		if err != nil {
			return err
		}
		if _, err := fmt.Fprintln(out, line); err != nil {
			return err
		}
	}
	return nil
}

func (p *Plan) length() int { return len(p.rows) * p.options.Count }

// row returns what is measured in the i-th place. Repeats lie apart, so that one disturbance spoils
// at most one of them.
func (p *Plan) row(i int) row { return p.rows[i%len(p.rows)] }

// rowLine measures a row and returns the line that the twin prints.
func (p *Plan) rowLine(world *weft.Comm, r row) (string, error) {
	t, err := measure(world, r, p.options.Batch)
	return fmt.Sprintf("%s %.1f", r.text, t.nanoseconds), err
}
