package bench

import (
	"errors"
	"reflect"
	"slices"
	"time"

	"github.com/weft-hpc/weft"
)

const cacheLine = 64

// A fixture is what one rank needs while it runs one row.
type fixture struct {
	world            *weft.Comm
	rank, size       int
	next, previous   int
	bytes            int
	count            int           // float64 elements in one message or block
	shared           bool          // take the buffers from weft.Alloc
	timed            time.Duration // the part of the batch that counts, for rows that time only a part
	cleanups         []func() error
	preparationError error
}

func newFixture(world *weft.Comm, bytes int) *fixture {
	rank, size := world.Rank(), world.Size()
	return &fixture{
		world: world, rank: rank, size: size, next: (rank + 1) % size, previous: (rank + size - 1) % size,
		bytes: bytes, count: bytes / 8,
	}
}

// ok notes an error in preparing the row, whose step is then never called.
func (f *fixture) ok(err error) bool {
	f.preparationError = errors.Join(f.preparationError, err)
	return err == nil
}

func (f *fixture) later(cleanup func() error) { f.cleanups = append(f.cleanups, cleanup) }

func (f *fixture) close() error {
	for _, cleanup := range slices.Backward(f.cleanups) {
		if err := cleanup(); err != nil {
			return err
		}
	}
	return nil
}

// roots returns a function that names each rank in turn, so that none runs ahead of the others.
func (f *fixture) roots() func() int {
	root := 0
	return func() int {
		root = (root + 1) % f.size
		return root
	}
}

// buffer returns the given number of blocks of float64 ones.
func (f *fixture) buffer(blocks int) []float64 { return buffer[float64](f, blocks) }

// buffer returns blocks of ones, with as much room behind them as the twin allocates. A slice of
// bytes starts at an odd address.
func buffer[T weft.Number](f *fixture, blocks int) []T {
	count := f.bytes / width[T]()
	room := count*max(blocks, f.size) + 1
	var buf []T
	if f.shared {
		shared, err := weft.Alloc[T](f.world, room)
		if f.ok(err) {
			f.later(func() error { return weft.Free(f.world, shared) })
			buf = shared
		}
	}
	if buf == nil {
		buf = make([]T, room)
	}
	if width[T]() == 1 {
		buf = buf[1:]
	}
	buf = buf[:count*blocks]
	for i := range buf {
		buf[i] = 1
	}
	return buf
}

func width[T any]() int { return int(reflect.TypeFor[T]().Size()) }

// onAlloc runs an operation on buffers from weft.Alloc.
func onAlloc(prepare func(*fixture) step) func(*fixture) step {
	return func(f *fixture) step {
		f.shared = true
		return prepare(f)
	}
}

// produce writes one element of every cache line, as an application that has just computed the
// data would have. Without it a library is timed on lines that its peer still has in cache.
func produce(buf []float64) { produceEvery(buf, cacheLine/8) }

func produceEvery[T weft.Number](buf []T, stride int) {
	for i := 0; i < len(buf); i += stride {
		buf[i]++
	}
}
