package weft

import (
	"github.com/weft-hpc/weft/internal/core"
	"github.com/weft-hpc/weft/internal/mem"
)

// Alloc returns n zeroed elements that the ranks of this host can map and the network card already
// knows, which makes them the fastest buffers. It involves no other rank. The collector does not
// manage the slice: it ends with [Free], or when the world closes.
func Alloc[T any](c *Comm, n int) ([]T, error) {
	if _, err := core.Describe[T](c.core()); err != nil {
		return nil, err
	}
	size, err := core.Extent[T](n)
	if err != nil {
		return nil, err
	}
	b, err := c.core().Alloc(size)
	if err != nil {
		return nil, err
	} else if size == 0 {
		return make([]T, n), nil
	}
	return mem.View[T](b), nil
}

// Free takes back a whole slice from [Alloc], which no operation or window may still be using.
func Free[T any](c *Comm, buf []T) error {
	if _, err := core.Describe[T](c.core()); err != nil {
		return err
	}
	return c.core().Free(mem.Bytes(buf))
}
