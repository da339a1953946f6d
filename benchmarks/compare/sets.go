package main

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A fabric is what lies between the ranks.
type fabric int

const (
	oneHost  fabric = iota
	loopback        // TCP, with each rank treated as a host
	softRoCE        // verbs on rxe0, likewise
)

// A set is a group of rows that shares a table and a geometric mean.
type set struct {
	name   string
	about  string
	fabric fabric
	cores  int // confine the job to this many cores; 0 for all
	rows   []row
}

// A row is one operation at one size on a number of ranks.
type row struct {
	Operation string
	Bytes     int
	Ranks     int
}

// String returns the row as both halves of the benchmark take it.
func (r row) String() string { return r.Operation + "/" + strconv.Itoa(r.Bytes) }

// label names the row in a report.
func (r row) label() string {
	if r.Ranks == 2 {
		return r.String()
	}
	return fmt.Sprintf("%s on %d", r, r.Ranks)
}

// limit is how long one library may take over the row before it counts as hung.
func (r row) limit(f fabric) time.Duration {
	if f == softRoCE {
		return time.Minute
	}
	// A run is 11 batches of at least Ranks iterations, in which every rank handles Bytes.
	const slowestBytesPerSecond = 500 << 20
	return time.Duration(10+11*r.Ranks*r.Ranks*r.Bytes/slowestBytesPerSecond) * time.Second
}

const (
	kib = 1 << 10
	mib = 1 << 20
)

// rows crosses the space-separated operations with the sizes, on two ranks.
func rows(operations string, sizes ...int) []row {
	var all []row
	for operation := range strings.FieldsSeq(operations) {
		for _, bytes := range sizes {
			all = append(all, row{operation, bytes, 2})
		}
	}
	return all
}

// on joins groups of rows and gives them another rank count.
func on(ranks int, groups ...[]row) []row {
	all := slices.Concat(groups...)
	for i := range all {
		all[i].Ranks = ranks
	}
	return all
}

const (
	mainSets   = "messages,collectives,windows,overlap,crowded,tcp"
	overlapSet = "overlap"
)

// headlineSets are the sets whose rows make the overall mean.
var headlineSets = []string{"messages", "collectives", "windows"}

var sets = []set{
	{name: "messages", about: "2 ranks", rows: slices.Concat(
		rows("pingpong", 8, kib, 16*kib, 256*kib, 4*mib), rows("stream", 8))},
	{name: "collectives", about: "2 ranks", rows: slices.Concat(
		rows("barrier", 0), rows("bcast", 8, 64*kib, 4*mib), rows("allreduce", 8, 4*kib, 64*kib, mib, 16*mib),
		rows("allreduce-blocking", 8, 64*kib, mib), rows("allgather alltoall", kib, mib))},
	{name: "windows", about: "2 ranks", rows: slices.Concat(
		rows("put", 8, mib), rows("get", 8), rows("accumulate", 8, 64*kib), rows("fetchadd", 8),
		rows("put-heap", 8, mib), rows("accumulate-heap busy-accumulate", 4*kib))},
	{name: overlapSet, about: "2 ranks, one computing", rows: slices.Concat(
		rows("busy-accumulate-heap", 4*kib), rows("busy-bcast busy-allreduce", 256*kib))},
	{name: "crowded", about: "8 ranks on 2 cores", cores: 2, rows: on(8,
		rows("barrier", 0), rows("allreduce", 8, 64*kib), rows("bcast", mib), rows("alltoall", kib))},
	{name: "tcp", about: "2 ranks as two hosts, over loopback", fabric: loopback, rows: slices.Concat(
		rows("pingpong", 8, 256*kib), rows("stream", 8), rows("allreduce", mib),
		rows("accumulate busy-accumulate", 4*kib))},
	{name: "soft-roce", about: "2 ranks in one emulated guest, no real adapter", fabric: softRoCE, rows: slices.Concat(
		rows("pingpong", 8, 64*kib), rows("put", 8), rows("allreduce", 4*kib))},
	{name: "wide", about: "2 ranks, the rest of the interface", rows: wideRows()},
	{name: "sweep", about: "8 B to 256 MiB on 2, 3, 5 and 8 ranks", rows: sweepRows()},
}

func wideRows() []row {
	return slices.Concat(
		rows("pingpong-bytes bcast-bytes put-bytes", 57, 100_003),
		rows("pingpong-alloc bcast-alloc allreduce-alloc alltoall-alloc", mib),
		rows("pingpong-done pingpong-context pingpong-test pingpong-any pingpong-probe pingpong-backlog goroutines", 8),
		rows("pingpong-unknown sendrecv gather scatter reduce reduce-scatter scan exscan", 8, 256*kib),
		rows("gatherv scatterv allgatherv alltoallv alltoallv-unknown", kib, 256*kib),
		rows("allreduce-func reduce-func scan-func", 8, 256*kib),
		rows("allreduce-inplace allreduce-float32-max allreduce-int32-min allreduce-int64-xor", 64*kib),
		rows("allreduce-uint8-or allreduce-complex128-prod", 64*kib),
		rows("get-heap get-accumulate signal fence", 8, 64*kib),
		rows("put-strided put-strided-heap get-strided accumulate-strided accumulate-at accumulate-at-heap", 8*kib),
		rows("accumulate-float32-max accumulate-int64-xor accumulate-replace", 64*kib),
		rows("iput iget fetchadd-heap compare-and-swap lock lock-contended rlock post-start", 8),
		rows("new-dup new-split", 0), rows("new-window new-window-heap new-buffer", 64*kib))
}

func sweepRows() []row {
	sizes := []int{8, 64, 512, 4 * kib, 32 * kib, 256 * kib, 2 * mib, 16 * mib, 256 * mib}
	odd := []int{1, 1001, 64*kib + 1, mib + 7}
	all := slices.Concat(rows("pingpong put get accumulate", sizes...), rows("pingpong-bytes put-bytes", odd...))
	for _, ranks := range []int{2, 3, 5, 8} {
		// These two hold a block for every rank, so their largest size is a share of 256 MiB.
		blocks := append(slices.Clone(sizes[:len(sizes)-1]), 256*mib/ranks&^7)
		all = append(all, on(ranks, rows("bcast allreduce", sizes...), rows("allgather alltoall", blocks...),
			rows("bcast-bytes allreduce-uint8-or", odd...))...)
	}
	return all
}

func findSet(name string) (set, error) {
	var names []string
	for _, s := range sets {
		if s.name == strings.ToLower(name) {
			return s, nil
		}
		names = append(names, s.name)
	}
	return set{}, fmt.Errorf("no set %q: choose from %s", name, strings.Join(names, ", "))
}

// selectSets returns the comma-separated sets, cut down to the rows whose labels match.
func selectSets(names string, match *regexp.Regexp) ([]set, error) {
	var chosen []set
	for name := range strings.SplitSeq(names, ",") {
		s, err := findSet(strings.TrimSpace(name))
		if err != nil {
			return nil, err
		}
		s.rows = slices.DeleteFunc(slices.Clone(s.rows), func(r row) bool { return !match.MatchString(r.label()) })
		if len(s.rows) > 0 {
			chosen = append(chosen, s)
		}
	}
	if len(chosen) == 0 {
		return nil, fmt.Errorf("no row of %s matches %q; -list shows the rows", names, match)
	}
	return chosen, nil
}
