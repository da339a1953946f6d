//go:build !cgo

package mlx5

import (
	"unsafe"

	"github.com/weft-hpc/weft/csrc"
)

// These need a Context, which Open refuses to make without cgo.

func publish(*uint32, uint32) { panic(csrc.ErrNoCgo) }

func ring(unsafe.Pointer, uint64) { panic(csrc.ErrNoCgo) }

func acquire() { panic(csrc.ErrNoCgo) }
