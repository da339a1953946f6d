// Package doctor examines what a host offers Weft, and says how to fix what it lacks.
package doctor

import (
	"fmt"
	"slices"
	"strings"
)

// Severity says how much a finding matters.
type Severity string

// The severities.
const (
	OK      Severity = "ok"
	Warning Severity = "warning" // jobs run, but may be slower or smaller than they could be
	Problem Severity = "problem" // jobs with these settings fail
)

// Finding is the outcome of one check.
type Finding struct {
	Severity Severity
	Topic    string
	Text     string   // what was found and, unless it is OK, the fix
	Details  []string // further lines
}

// Report is every finding, in reading order.
type Report []Finding

// Healthy reports whether there is no Problem.
func (r Report) Healthy() bool {
	return !slices.ContainsFunc(r, func(f Finding) bool { return f.Severity == Problem })
}

// String lays the findings out in columns.
func (r Report) String() string {
	width := 0
	for _, f := range r {
		width = max(width, len(f.Topic))
	}
	var b strings.Builder
	for _, f := range r {
		fmt.Fprintf(&b, "%-7s  %-*s  %s\n", f.Severity, width, f.Topic, f.Text)
		for _, detail := range f.Details {
			fmt.Fprintf(&b, "%-7s  %-*s    %s\n", "", width, "", detail)
		}
	}
	return b.String()
}

func finding(severity Severity, topic, format string, arguments ...any) Finding {
	return Finding{Severity: severity, Topic: topic, Text: fmt.Sprintf(format, arguments...)}
}
