package core

import (
	"errors"
	"math"

	"golang.org/x/sys/unix"

	"github.com/weft-hpc/weft/internal/fault"
	"github.com/weft-hpc/weft/internal/kernel"
	"github.com/weft-hpc/weft/internal/mem"
)

var errNilComm = fault.Invalid("the communicator is nil, as Split returns for a negative color")

// Describe checks what every generic call takes: a communicator and an element type.
func Describe[T any](c *Comm) (kernel.Type, error) {
	if t, ok := mem.Known[T](); ok && c != nil {
		return t, nil
	}
	t, err := mem.Describe[T]()
	if err != nil || c == nil {
		return t, undescribable(err)
	}
	return t, nil
}

func undescribable(err error) error {
	if err == nil {
		return errNilComm
	}
	return fault.Invalid("%w", err)
}

// Extent returns the bytes in n elements.
func Extent[T any](n int) (int, error) {
	if n < 0 || n > math.MaxInt/2/max(mem.SizeOf[T](), 1) {
		return 0, fault.Invalid("%d is no possible number of elements", n)
	}
	return n * mem.SizeOf[T](), nil
}

// Alloc returns zeroed memory from the shared heap.
func (c *Comm) Alloc(bytes int) ([]byte, error) {
	c.engine.Enter()
	closed := c.closed
	c.engine.unlock()
	if closed {
		return nil, fault.ErrClosed
	}
	return c.engine.Group.Heap.Alloc(bytes)
}

// Free takes back memory from Alloc. That outlives the communicator, but not the world.
func (c *Comm) Free(b []byte) error {
	c.engine.Enter()
	stopped := c.engine.stopped
	c.engine.unlock()
	if stopped {
		return fault.ErrClosed
	} else if len(b) == 0 {
		return nil
	}
	err := c.engine.Group.Heap.Free(b)
	if _, system := errors.AsType[unix.Errno](err); err != nil && !system {
		return fault.Invalid("%w", err)
	}
	return err
}
