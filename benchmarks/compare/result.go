package main

import (
	"encoding/json"
	"fmt"
	"math"
	"os"
	"slices"
	"strings"
)

// A report is everything that a comparison measured. -save and -load keep it as JSON.
type report struct {
	Machine string
	Peers   []library
	Results []result
}

// A result is one row's measurements, in nanoseconds.
type result struct {
	Set    string
	Row    row
	Rounds []round
	Floors []float64 `json:",omitempty"`
	Failed []library `json:",omitempty"` // one entry for each run that gave no time
}

// A round holds the times of the libraries that ran back to back.
type round map[library]float64

// bestPeer returns the shortest time of a peer, or infinity.
func (r round) bestPeer() float64 {
	best := math.Inf(1)
	for l, ns := range r {
		if l != weft {
			best = min(best, ns)
		}
	}
	return best
}

func (r result) times(l library) []float64 {
	var times []float64
	for _, round := range r.Rounds {
		if ns, ran := round[l]; ran {
			times = append(times, ns)
		}
	}
	return times
}

// ratios returns the best peer's time over Weft's, for each round that has both.
func (r result) ratios() []float64 {
	var ratios []float64
	for _, round := range r.Rounds {
		if ns, ran := round[weft]; ran && len(round) > 1 {
			ratios = append(ratios, round.bestPeer()/ns)
		}
	}
	return ratios
}

// inMean reports whether the row counts towards its set's mean. Over a network a busy row measures
// overlap, and its ratio would swamp the others.
func (r result) inMean() bool {
	return len(r.ratios()) > 0 && (r.Set != "tcp" || !strings.HasPrefix(r.Row.Operation, "busy-"))
}

// A summary condenses the ratios of some rows.
type summary struct {
	rows  int
	mean  float64 // geometric
	worst result
}

func summarize(results []result) summary {
	var s summary
	var logs float64
	for _, r := range results {
		if !r.inMean() {
			continue
		}
		ratio := median(r.ratios())
		if s.rows == 0 || ratio < median(s.worst.ratios()) {
			s.worst = r
		}
		s.rows++
		logs += math.Log(ratio)
	}
	s.mean = math.Exp(logs / float64(s.rows))
	return s
}

// median needs at least one value.
func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

// of returns the results of the named sets.
func (r *report) of(names ...string) []result {
	return slices.DeleteFunc(slices.Clone(r.Results), func(res result) bool { return !slices.Contains(names, res.Set) })
}

// sets returns the sets that have results, in their usual order.
func (r *report) sets() []set {
	return slices.DeleteFunc(slices.Clone(sets), func(s set) bool { return len(r.of(s.name)) == 0 })
}

func (r *report) save(path string) error {
	data, err := json.Marshal(r)
	if err != nil {
		return err
	}
	return os.WriteFile(path, data, 0o644)
}

// load adds a saved report to this one. A row that both hold takes the loaded measurements.
func (r *report) load(path string) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	var saved report
	if err := json.Unmarshal(data, &saved); err != nil {
		return fmt.Errorf("%s was not written by -save: %w", path, err)
	}
	if r.Machine == "" {
		r.Machine = saved.Machine
	}
	for _, peer := range saved.Peers {
		if !slices.Contains(r.Peers, peer) {
			r.Peers = append(r.Peers, peer)
		}
	}
	for _, res := range saved.Results {
		if i := slices.IndexFunc(r.Results, func(old result) bool { return old.Set == res.Set && old.Row == res.Row }); i >= 0 {
			r.Results[i] = res
		} else {
			r.Results = append(r.Results, res)
		}
	}
	return nil
}
