package main

import (
	"errors"
	"fmt"
	"math/bits"
	"slices"

	"github.com/weft-hpc/weft"
	"github.com/weft-hpc/weft/examples/internal/block"
	"github.com/weft-hpc/weft/examples/internal/nas"
	"github.com/weft-hpc/weft/nbc"
)

const buckets = 1 << 10

type sorter struct {
	class
	world *weft.Comm
	shift uint // turns a key into its bucket

	first    int     // the index of own[0] among all keys
	own      []int32 // the keys that this rank generated
	bucketed []int32 // the same in order of bucket

	outgoing, incoming [][]int32
	low, high          int32   // this rank sorts the keys from low up to high
	elsewhere          int     // how many keys are below low
	below              []int32 // below[k] is how many incoming keys are below low+k
}

func newSorter(world *weft.Comm, c class) *sorter {
	first, end := block.Range(c.keys, world.Rank(), world.Size())
	s := &sorter{
		class: c, world: world, shift: uint(bits.TrailingZeros(uint(c.maxKey / buckets))),
		first: first, own: make([]int32, end-first), bucketed: make([]int32, end-first),
		outgoing: make([][]int32, world.Size()), incoming: make([][]int32, world.Size()),
		below: make([]int32, c.maxKey+1),
	}
	random := nas.RandomAfter(4 * first)
	for i := range s.own {
		s.own[i] = int32(float64(c.maxKey/4) * (random.Next() + random.Next() + random.Next() + random.Next()))
	}
	return s
}

// key returns the key at a global index, or nil if another rank has it.
func (s *sorter) key(index int) *int32 {
	if i := index - s.first; 0 <= i && i < len(s.own) {
		return &s.own[i]
	}
	return nil
}

// iterate changes two keys, ranks all of them and checks the probes.
func (s *sorter) iterate(t int) error {
	if key := s.key(t); key != nil {
		*key = int32(t)
	}
	if key := s.key(t + iterations); key != nil {
		*key = int32(s.maxKey - t)
	}

	sizes := make([]int32, buckets)
	for _, key := range s.own {
		sizes[key>>s.shift]++
	}
	// One sum tells every rank the buckets' sizes and, after them, the probes' keys.
	totals := append(slices.Clone(sizes), make([]int32, len(s.probes))...)
	for i, p := range s.probes {
		if key := s.key(p.index); key != nil {
			totals[buckets+i] = *key
		}
	}
	summing := nbc.Allreduce(s.world, totals, totals, weft.Sum)
	s.fillBuckets(sizes)
	if err := summing.Wait(); err != nil {
		return err
	}

	s.assignBuckets(sizes, totals[:buckets])
	if err := nbc.AlltoallvAlloc(s.world, s.incoming, s.outgoing).Wait(); err != nil {
		return err
	}
	s.count()
	return s.verifyProbes(t, totals[buckets:])
}

func (s *sorter) fillBuckets(sizes []int32) {
	var next [buckets]int32
	for b := 1; b < buckets; b++ {
		next[b] = next[b-1] + sizes[b-1]
	}
	bucketed, shift := s.bucketed, s.shift
	for _, key := range s.own {
		b := key >> shift
		bucketed[next[b]] = key
		next[b]++
	}
}

// assignBuckets gives each rank a run of buckets that holds about its share of the keys.
func (s *sorter) assignBuckets(sizes, totals []int32) {
	unsent, b, assigned := s.bucketed, 0, 0
	for rank := range s.outgoing {
		_, share := block.Range(s.keys, rank, len(s.outgoing))
		from, before, n := b, assigned, 0
		for ; b < buckets && assigned < share; b++ {
			assigned, n = assigned+int(totals[b]), n+int(sizes[b])
		}
		s.outgoing[rank], unsent = unsent[:n], unsent[n:]
		if rank == s.world.Rank() {
			s.low, s.high, s.elsewhere = int32(from)<<s.shift, int32(b)<<s.shift, before
		}
	}
}

func (s *sorter) count() {
	low, below := s.low, s.below[:s.high-s.low+1]
	clear(below)
	for _, keys := range s.incoming {
		for _, key := range keys {
			below[key-low+1]++
		}
	}
	for k := 1; k < len(below); k++ {
		below[k] += below[k-1]
	}
}

func (s *sorter) verifyProbes(t int, keys []int32) error {
	for i, p := range s.probes {
		if keys[i] < s.low || keys[i] >= s.high {
			continue // another rank checks it
		}
		if got, want := s.elsewhere+int(s.below[keys[i]-s.low]), p.base+p.drift*t; got != want {
			return fmt.Errorf("iteration %d: %d keys are below key %d, not %d", t, got, p.index, want)
		}
	}
	return nil
}

// verifyOrder puts each key in its place, and checks that the whole is sorted and holds the same keys.
func (s *sorter) verifyOrder() error {
	sorted := make([]int32, s.below[s.high-s.low])
	for _, key := range slices.Concat(s.incoming...) {
		sorted[s.below[key-s.low]] = key
		s.below[key-s.low]++
	}
	largest, largestBefore := []int32{-1}, []int32{0}
	if len(sorted) > 0 {
		largest[0] = sorted[len(sorted)-1]
	}
	difference := []uint64{fingerprint(sorted) - fingerprint(s.own)}
	if err := weft.WaitAll(
		nbc.Exscan(s.world, largestBefore, largest, weft.Max),
		nbc.Allreduce(s.world, difference, difference, weft.Sum),
	); err != nil {
		return err
	}
	if !slices.IsSorted(append(largestBefore, sorted...)) {
		return errors.New("the keys are out of order")
	}
	if difference[0] != 0 {
		return errors.New("the sorted keys are not those that were generated")
	}
	return nil
}

// fingerprint is a sum that ignores the keys' order.
func fingerprint(keys []int32) (sum uint64) {
	for _, key := range keys {
		k := uint64(key) + 1
		sum += k * k * k
	}
	return sum
}
