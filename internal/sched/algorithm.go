package sched

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Algorithm is the name of a way to run a collective.
type Algorithm string

const (
	auto Algorithm = "" // whatever the table says

	binomial         Algorithm = "binomial"
	bruck            Algorithm = "bruck"
	chain            Algorithm = "chain"
	direct           Algorithm = "direct"
	dissemination    Algorithm = "dissemination"
	doubling         Algorithm = "doubling"
	halving          Algorithm = "halving"
	knomial          Algorithm = "knomial"
	lanes            Algorithm = "lanes"
	packed           Algorithm = "packed"
	pairwise         Algorithm = "pairwise"
	ring             Algorithm = "ring"
	scatterAllgather Algorithm = "scatter-allgather"
	twoLevel         Algorithm = "two-level"
)

var kinds = [...]struct {
	name       string
	algorithms []Algorithm
}{
	Barrier:       {"Barrier", []Algorithm{dissemination, knomial, direct, twoLevel}},
	Bcast:         {"Bcast", []Algorithm{binomial, knomial, direct, chain, scatterAllgather, twoLevel}},
	Gather:        {"Gather", []Algorithm{binomial, knomial, direct, twoLevel}},
	Scatter:       {"Scatter", []Algorithm{binomial, knomial, direct, twoLevel}},
	Allgather:     {"Allgather", []Algorithm{doubling, bruck, ring, direct, twoLevel}},
	Alltoall:      {"Alltoall", []Algorithm{bruck, pairwise, direct, lanes}},
	Reduce:        {"Reduce", []Algorithm{binomial, knomial, direct, chain, halving, pairwise, twoLevel}},
	Allreduce:     {"Allreduce", []Algorithm{doubling, knomial, direct, halving, ring, pairwise, twoLevel, lanes}},
	ReduceScatter: {"ReduceScatter", []Algorithm{knomial, direct, halving, ring, pairwise, twoLevel}},
	Scan:          {"Scan", []Algorithm{doubling, chain, twoLevel}},
	Exscan:        {"Exscan", []Algorithm{doubling, chain, twoLevel}},
	Gatherv:       {"Gatherv", []Algorithm{direct}},
	Scatterv:      {"Scatterv", []Algorithm{direct}},
	Allgatherv:    {"Allgatherv", []Algorithm{ring, direct, packed}},
	Alltoallv:     {"Alltoallv", []Algorithm{pairwise, direct}},
}

func (k Kind) known() bool { return Barrier <= k && k <= Alltoallv }

// String returns the name of the collective, as in "ReduceScatter".
func (k Kind) String() string {
	if !k.known() {
		return fmt.Sprintf("Kind(%d)", uint8(k))
	}
	return kinds[k].name
}

// Algorithms lists the algorithms that can be forced on a collective.
func Algorithms(k Kind) []Algorithm {
	if !k.known() {
		return nil
	}
	return slices.Clone(kinds[k].algorithms)
}

// Tuning holds the settings that affect the choice of algorithm. All ranks must agree on it.
type Tuning struct {
	// Datagram says that reaching a new peer needs no connection.
	Datagram bool

	// Forced overrides the table for the calls that the algorithm suits.
	Forced map[Kind]Algorithm
}

// ParseForced turns the lower-case names of collectives and algorithms into Tuning.Forced.
func ParseForced(names map[string]string) (map[Kind]Algorithm, error) {
	var collectives []string
	for k := Barrier; k.known(); k++ {
		collectives = append(collectives, strings.ToLower(k.String()))
	}
	forced := make(map[Kind]Algorithm, len(names))
	for _, name := range slices.Sorted(maps.Keys(names)) {
		i := slices.Index(collectives, name)
		if i < 0 {
			return nil, fmt.Errorf("WEFT_ALGORITHM: no collective is called %q; use one of %v", name, collectives)
		}
		k, a := Barrier+Kind(i), Algorithm(names[name])
		if !slices.Contains(kinds[k].algorithms, a) {
			return nil, fmt.Errorf("WEFT_ALGORITHM: %s has no algorithm %q; use one of %v", name, a, kinds[k].algorithms)
		}
		forced[k] = a
	}
	return forced, nil
}
