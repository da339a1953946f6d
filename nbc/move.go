package nbc

import (
	"github.com/weft-hpc/weft"
	"github.com/weft-hpc/weft/internal/sched"
)

// Barrier ends on no rank before every rank has started it.
func Barrier(c *weft.Comm) weft.Request {
	var k call
	describe[byte](&k, c, sched.Barrier, nil, nil)
	return k.start()
}

// Bcast copies the root's buf into every other rank's.
func Bcast[T any](c *weft.Comm, buf []T, root int) weft.Request {
	var k call
	describe(&k, c, sched.Bcast, buf, nil)
	k.rooted(root)
	k.Bytes = len(k.Dst)
	return k.start()
}

// Gather copies each rank's src into that rank's block of the root's dst.
func Gather[T any](c *weft.Comm, dst, src []T, root int) weft.Request {
	var k call
	if describe(&k, c, sched.Gather, dst, src); k.rooted(root) {
		k.blocks(k.Dst, "dst", k.Src, "src")
	} else {
		k.Dst, k.Bytes = nil, len(k.Src)
	}
	return k.start()
}

// Scatter copies each rank's block of the root's src into that rank's dst.
func Scatter[T any](c *weft.Comm, dst, src []T, root int) weft.Request {
	var k call
	if describe(&k, c, sched.Scatter, dst, src); k.rooted(root) {
		k.blocks(k.Src, "src", k.Dst, "dst")
	} else {
		k.Src, k.Bytes = nil, len(k.Dst)
	}
	return k.start()
}

// Allgather copies each rank's src into that rank's block of every rank's dst.
func Allgather[T any](c *weft.Comm, dst, src []T) weft.Request {
	var k call
	describe(&k, c, sched.Allgather, dst, src)
	k.blocks(k.Dst, "dst", k.Src, "src")
	return k.start()
}

// Alltoall copies block j of rank i's src into block i of rank j's dst.
func Alltoall[T any](c *weft.Comm, dst, src []T) weft.Request {
	var k call
	describe(&k, c, sched.Alltoall, dst, src)
	if k.equal(); k.err == nil {
		if k.Bytes /= c.Size(); len(src)%c.Size() != 0 {
			k.refuse("%d elements do not divide among %d ranks", len(src), c.Size())
		}
	}
	return k.start()
}
