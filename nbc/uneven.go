package nbc

import (
	"cmp"
	"slices"
	"sync"

	"github.com/weft-hpc/weft"
	"github.com/weft-hpc/weft/internal/mem"
	"github.com/weft-hpc/weft/internal/sched"
)

// Gatherv copies each rank's src into the root's dst[rank], which must be exactly as long.
func Gatherv[T any](c *weft.Comm, dst [][]T, src []T, root int) weft.Request {
	return gatherv(c, dst, src, root, false)
}

// GathervAlloc is [Gatherv] that makes each dst[rank] itself, as long as it needs to be. The
// operation owns dst until it ends.
func GathervAlloc[T any](c *weft.Comm, dst [][]T, src []T, root int) weft.Request {
	return gatherv(c, dst, src, root, true)
}

// Scatterv copies the root's src[rank] into each rank's dst, which must be exactly as long.
func Scatterv[T any](c *weft.Comm, dst []T, src [][]T, root int) weft.Request {
	var k call
	if describe(&k, c, sched.Scatterv, dst, nil); k.rooted(root) {
		k.Srcs = k.perRank("src", mem.SlicesOf(src))
		k.besideOwn(k.Srcs, k.Dst)
	}
	return k.start()
}

// Allgatherv copies each rank's src into every rank's dst[rank], which must be exactly as long.
func Allgatherv[T any](c *weft.Comm, dst [][]T, src []T) weft.Request {
	return allgatherv(c, dst, src, false)
}

// AllgathervAlloc is [Allgatherv] that makes each dst[rank] itself. If one rank uses it, all must.
func AllgathervAlloc[T any](c *weft.Comm, dst [][]T, src []T) weft.Request {
	return allgatherv(c, dst, src, true)
}

// Alltoallv copies rank i's src[j] into rank j's dst[i], which must be exactly as long. dst[r] may
// be the same slice as src[r].
func Alltoallv[T any](c *weft.Comm, dst, src [][]T) weft.Request {
	return alltoallv(c, dst, src, false)
}

// AlltoallvAlloc is [Alltoallv] that makes each dst[rank] itself, so that ranks need not exchange
// lengths first. The operation owns dst until it ends.
func AlltoallvAlloc[T any](c *weft.Comm, dst, src [][]T) weft.Request {
	return alltoallv(c, dst, src, true)
}

func gatherv[T any](c *weft.Comm, dst [][]T, src []T, root int, grow bool) weft.Request {
	var k call
	if describe(&k, c, sched.Gatherv, nil, src); k.rooted(root) {
		k.gatherInto(mem.SlicesOf(dst), grow)
	}
	return k.start()
}

func allgatherv[T any](c *weft.Comm, dst [][]T, src []T, grow bool) weft.Request {
	var k call
	describe(&k, c, sched.Allgatherv, nil, src)
	k.gatherInto(mem.SlicesOf(dst), grow)
	for rank := 0; !grow && rank < k.Dsts.Len(); rank++ {
		k.Bytes += len(k.Dsts.Bytes(rank))
	}
	return k.start()
}

func alltoallv[T any](c *weft.Comm, dst, src [][]T, grow bool) weft.Request {
	var k call
	describe[T](&k, c, sched.Alltoallv, nil, nil)
	k.Dsts, k.Srcs, k.Grow = k.perRank("dst", mem.SlicesOf(dst)), k.perRank("src", mem.SlicesOf(src)), grow
	if k.err == nil && !grow {
		k.ownLengths(k.Dsts.Bytes(c.Rank()), k.Srcs.Bytes(c.Rank()))
		k.disjoint(k.Dsts, k.Srcs)
	}
	return k.start()
}

// perRank checks that there is one slice for each rank. If not, it returns none.
func (k *call) perRank(name string, s mem.Slices) mem.Slices {
	if k.err == nil && s.Len() != k.comm.Size() {
		k.refuse("%s has %d slices, and must have one for each of %d ranks", name, s.Len(), k.comm.Size())
	}
	if k.err != nil {
		return mem.Slices{}
	}
	return s
}

func (k *call) gatherInto(dst mem.Slices, grow bool) {
	if k.Dsts, k.Grow = k.perRank("dst", dst), grow; !grow {
		k.besideOwn(k.Dsts, k.Src)
		k.disjoint(k.Dsts, mem.Slices{})
	}
}

// besideOwn checks this rank's single slice against those for all ranks, of which it may be its own.
func (k *call) besideOwn(all mem.Slices, own []byte) {
	for rank := range all.Len() {
		if theirs := all.Bytes(rank); rank == k.comm.Rank() {
			k.ownLengths(theirs, own)
			k.alias(theirs, own, 0)
		} else if mem.Overlap(theirs, own) {
			k.refuse("this rank's slice overlaps that for rank %d", rank)
		}
	}
}

func (k *call) ownLengths(a, b []byte) {
	if len(a) != len(b) {
		k.refuse("this rank's own slices in dst and src have %d and %d elements; they must be equal",
			len(a)/k.Element, len(b)/k.Element)
	}
}

// span is the memory of one slice.
type span struct {
	extent
	rank    int
	written bool
}

var spanLists = sync.Pool{New: func() any { return new([]span) }}

// disjoint checks that no slice of dst overlaps any other slice, unless it is the src of its own
// rank. Those of src may overlap each other.
func (k *call) disjoint(dst, src mem.Slices) {
	list := spanLists.Get().(*[]span)
	defer spanLists.Put(list)
	spans := (*list)[:0]
	add := func(b []byte, rank int, written bool) {
		if len(b) > 0 {
			spans = append(spans, span{extentOf(b), rank, written})
		}
	}
	for rank := range dst.Len() {
		add(dst.Bytes(rank), rank, true)
	}
	for rank := range src.Len() {
		if from, to := src.Bytes(rank), dst.Bytes(rank); len(from) > 0 && len(from) == len(to) && &from[0] == &to[0] {
			k.InPlace = true
		} else {
			add(from, rank, false)
		}
	}
	*list = spans
	slices.SortFunc(spans, func(a, b span) int { return cmp.Compare(a.start, b.start) })
	var anyEnd, writtenEnd uintptr
	for _, s := range spans {
		if s.start < writtenEnd || s.written && s.start < anyEnd {
			k.refuse("a slice for rank %d overlaps another, and one of them is in dst", s.rank)
			return
		}
		if anyEnd = max(anyEnd, s.end); s.written {
			writtenEnd = s.end
		}
	}
}
