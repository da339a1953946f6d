package main

import (
	"fmt"
	"io"
	"slices"
	"strings"
)

// A table prints Markdown a row at a time, padded so that it also reads well on a terminal.
type table struct {
	out   io.Writer
	peers []library
}

const labelWidth, cellWidth = 34, 10

func (t table) line(label string, cells ...string) {
	fmt.Fprintf(t.out, "| %-*s |", labelWidth, label)
	for _, cell := range cells {
		fmt.Fprintf(t.out, " %*s |", cellWidth, cell)
	}
	fmt.Fprintln(t.out)
}

func (t table) header(label string, cells ...string) {
	t.line(label, cells...)
	t.line(strings.Repeat("-", labelWidth), slices.Repeat([]string{strings.Repeat("-", cellWidth-1) + ":"}, len(cells))...)
}

func (t table) begin(s set) {
	fmt.Fprintf(t.out, "\n### %s: %s\n\n", s.name, s.about)
	cells := []string{titles[weft]}
	for _, peer := range t.peers {
		cells = append(cells, titles[peer])
	}
	t.header("Row", append(cells, "Ratio", "Range", "Floor")...)
}

func (t table) row(r result) {
	cells := []string{timeCell(r, weft)}
	for _, peer := range t.peers {
		cells = append(cells, timeCell(r, peer))
	}
	var ratio, spread, floor string
	if ratios := r.ratios(); len(ratios) > 0 {
		ratio = threeDigits(median(ratios)) + "x"
		spread = threeDigits(slices.Min(ratios)) + "-" + threeDigits(slices.Max(ratios))
	}
	if len(r.Floors) > 0 {
		floor = formatTime(median(r.Floors))
	}
	t.line(r.Row.label(), append(cells, ratio, spread, floor)...)
}

func timeCell(r result, l library) string {
	switch times := r.times(l); {
	case len(times) == 0 && slices.Contains(r.Failed, l):
		return "failed"
	case len(times) == 0:
		return "-"
	case len(times) < len(r.Rounds):
		return formatTime(median(times)) + "†"
	default:
		return formatTime(median(times))
	}
}

// end prints the geometric means and the key to the tables.
func (t table) end(r *report) {
	if summarize(r.Results).rows == 0 {
		return
	}
	fmt.Fprint(t.out, "\n### Geometric means\n\n")
	t.header("Set", "Rows", "Ratio", "Worst", "Worst row")
	mean := func(label string, results []result) {
		if s := summarize(results); s.rows > 0 {
			t.line(label, fmt.Sprint(s.rows), threeDigits(s.mean)+"x", threeDigits(median(s.worst.ratios()))+"x", s.worst.Row.label())
		}
	}
	for _, s := range r.sets() {
		mean(s.name, r.of(s.name))
	}
	if !slices.ContainsFunc(headlineSets, func(name string) bool { return len(r.of(name)) == 0 }) {
		mean(strings.Join(headlineSets, ", "), r.of(headlineSets...))
	}
	fmt.Fprintf(t.out, `
Times are medians over the rounds. Ratio is the median of each round's best peer over Weft, so above 1 Weft is faster;
Range spans the rounds. The floors are two cache-line crossings and a memory copy. The tcp mean leaves out its busy row.
† marks fewer rounds: a run failed, or the peer was over %d times slower than the best one and was not run again.
`, hopeless)
}

// print writes a finished report.
func (t table) print(r *report) {
	fmt.Fprintln(t.out, r.Machine)
	for _, s := range r.sets() {
		t.begin(s)
		for _, res := range r.of(s.name) {
			t.row(res)
		}
	}
	t.end(r)
}

func formatTime(ns float64) string {
	for _, unit := range []string{"ns", "µs", "ms"} {
		if ns < 999.5 {
			return threeDigits(ns) + " " + unit
		}
		ns /= 1000
	}
	return threeDigits(ns) + " s"
}

func threeDigits(v float64) string {
	switch {
	case v < 9.995:
		return fmt.Sprintf("%.2f", v)
	case v < 99.95:
		return fmt.Sprintf("%.1f", v)
	default:
		return fmt.Sprintf("%.0f", v)
	}
}
