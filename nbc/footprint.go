package nbc

import (
	"slices"
	"sort"

	"github.com/weft-hpc/weft/internal/mem"
)

// An extent is the addresses of one slice.
type extent struct{ start, end uintptr }

func extentOf(b []byte) extent { return extent{mem.Address(b), mem.Address(b) + uintptr(len(b))} }

// A footprint is the memory of some slices, as disjoint extents in order.
type footprint []extent

// meeting returns the range of extents that overlap b, or else where b belongs.
func (f footprint) meeting(b []byte) (first, end int) {
	x := extentOf(b)
	return sort.Search(len(f), func(i int) bool { return f[i].end > x.start }),
		sort.Search(len(f), func(i int) bool { return f[i].start >= x.end })
}

func (f footprint) overlaps(b []byte) bool {
	first, end := f.meeting(b)
	return len(b) > 0 && first < end
}

func (f *footprint) add(b []byte) {
	if len(b) == 0 {
		return
	}
	x := extentOf(b)
	first, end := f.meeting(b)
	if first < end {
		x = extent{min(x.start, (*f)[first].start), max(x.end, (*f)[end-1].end)}
	}
	*f = slices.Replace(*f, first, end, x)
}
