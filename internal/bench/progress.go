package bench

import (
	"bytes"
	"fmt"
	"io"
)

const eraseLine = "\r\x1b[K"

// A Progress follows a job's output from outside, where it disturbs no rank, and keeps a line on a
// terminal that says which row is running. It is not for concurrent use.
type Progress struct {
	plan          *Plan
	out, terminal io.Writer
	finished      int
}

// ShowProgress starts showing the plan's progress on terminal. Write Run's output to the result, by
// whole lines, and it goes on to out.
func (p *Plan) ShowProgress(out, terminal io.Writer) *Progress {
	progress := &Progress{plan: p, out: out, terminal: terminal}
	progress.draw()
	return progress
}

func (p *Progress) Write(lines []byte) (int, error) {
	p.Erase()
	defer p.draw()
	for line := range bytes.Lines(lines) {
		if !p.plan.sweep || bytes.HasPrefix(line, []byte("Benchmark")) {
			p.finished++
		}
	}
	return p.out.Write(lines)
}

// Erase removes the progress line.
func (p *Progress) Erase() { fmt.Fprint(p.terminal, eraseLine) }

// draw leaves the cursor at the start of the line, so that an error message overwrites it.
func (p *Progress) draw() {
	if p.finished < p.plan.length() {
		fmt.Fprintf(p.terminal, "[%d/%d] %s\r", p.finished+1, p.plan.length(), p.plan.row(p.finished).text)
	}
}
