// Package bench times Weft through its public interface, with default settings and ordinary slices.
// Every operation here has a twin in benchmarks/mpi_rows.c, and the two must change together.
package bench

import (
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
)

// A step is one iteration of a row.
type step func() error

// An operation is something to time at any size.
type operation struct {
	name    string
	about   string // what one iteration is
	prepare func(*fixture) step
}

var groups = []struct {
	title      string
	operations []operation
}{
	{"Messages, between ranks 0 and 1", messageOperations},
	{"Collectives; SIZE is one rank's block, and roots take turns", collectiveOperations},
	{"Windows; every rank aims at the next", windowOperations},
	{"Overlap; each rank in turn is timed while the others compute for 1 ms", busyOperations},
	{"Making things, and closing them", creationOperations},
}

// List prints every operation and what one iteration of it is.
func List(out io.Writer) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	for i, group := range groups {
		if i > 0 {
			fmt.Fprintln(table)
		}
		fmt.Fprintln(table, group.title+":")
		for _, op := range group.operations {
			fmt.Fprintf(table, "  %s\t%s\n", op.name, op.about)
		}
	}
	return table.Flush()
}

func findOperation(name string) (operation, error) {
	for _, group := range groups {
		if i := slices.IndexFunc(group.operations, func(op operation) bool { return op.name == name }); i >= 0 {
			return group.operations[i], nil
		}
	}
	return operation{}, fmt.Errorf("no operation %q: `weft bench --list` names them all", name)
}

// A row is an operation at one size.
type row struct {
	operation
	bytes int
	text  string // as it was typed
}

// parseRow reads OPERATION/SIZE.
func parseRow(text string) (row, error) {
	name, size, _ := strings.Cut(text, "/")
	op, err := findOperation(name)
	if err != nil {
		return row{}, err
	}
	bytes, err := ParseSize(size)
	if err != nil {
		return row{}, fmt.Errorf("row %s: %w", text, err)
	}
	return row{op, bytes, text}, nil
}

// maxSize is the most that the twin's MPI calls can count.
const maxSize = math.MaxInt32

var unitShifts = map[string]int{
	"": 0, "b": 0, "k": 10, "kb": 10, "kib": 10, "m": 20, "mb": 20, "mib": 20, "g": 30, "gb": 30, "gib": 30,
}

// ParseSize reads a number of bytes such as 8, 64k or 4MiB. Every unit is a power of 1024.
func ParseSize(text string) (int, error) {
	unit := strings.TrimLeft(text, "0123456789")
	digits := strings.TrimSuffix(text, unit)
	shift, known := unitShifts[strings.ToLower(strings.TrimSpace(unit))]
	if !known || digits == "" {
		return 0, fmt.Errorf("%q is not a size: write whole bytes, such as 8, 64k or 4MiB", text)
	}
	n, err := strconv.Atoi(digits)
	if err != nil || n > maxSize>>shift {
		return 0, fmt.Errorf("size %s is too large: it must be under 2 GiB", text)
	}
	return n << shift, nil
}
