package bench

import (
	"io"

	"github.com/weft-hpc/weft"
	"github.com/weft-hpc/weft/rma"
)

var creationOperations = []operation{
	{"new-dup", "Dup and Close; SIZE is ignored", newDup},
	{"new-split", "Split into odd and even ranks, and Close; SIZE is ignored", newSplit},
	{"new-window", "rma.Allocate and Close", newWindow},
	{"new-window-heap", "rma.Create and Close", newHeapWindow},
	{"new-buffer", "Alloc and Free", newBuffer},
}

func closed[T io.Closer](made T, err error) error {
	if err != nil {
		return err
	}
	return made.Close()
}

func newDup(f *fixture) step {
	return func() error { return closed(f.world.Dup()) }
}

func newSplit(f *fixture) step {
	return func() error { return closed(f.world.Split(f.rank%2, -f.rank)) }
}

func newWindow(f *fixture) step {
	return func() error { return closed(rma.Allocate[float64](f.world, f.count)) }
}

func newHeapWindow(f *fixture) step {
	mem := f.buffer(1)
	return func() error { return closed(rma.Create(f.world, mem)) }
}

func newBuffer(f *fixture) step {
	return func() error {
		buf, err := weft.Alloc[float64](f.world, f.count)
		if err != nil {
			return err
		}
		return weft.Free(f.world, buf)
	}
}
