// Package nbc has Weft's non-blocking collectives. Every call returns at once, and the operation
// goes on while the program computes. The blocking form is nbc.Bcast(c, buf, 0).Wait().
//
// Every rank must start a communicator's collectives in the same order. Any number may be in flight.
// An operation owns its slices until its request ends.
//
// Gather, Scatter, Allgather, Alltoall and ReduceScatter divide the longer slice into Size equal
// blocks, in rank order. Arguments that only the root uses are ignored elsewhere. dst and src may be
// the same slice, or the shorter may be this rank's block of the longer; any other overlap is invalid.
//
// A call with bad arguments gives weft.ErrInvalid, still takes its turn, and fails on the ranks that
// wait for it. Ranks that disagree on the collective, root, length, element type or operator get
// weft.ErrMismatch wherever their data meets, and never a wrong result.
//
// Reductions are reproducible: the order of combining depends only on the number of ranks, their
// placement on hosts, the length, the type and the operator, and every rank gets the same bits.
//
// A [Schedule] is a collective of the program's own, and [Halo] makes one that exchanges data
// between neighbours.
package nbc

import (
	"github.com/weft-hpc/weft"
	"github.com/weft-hpc/weft/internal/core"
	"github.com/weft-hpc/weft/internal/fault"
	"github.com/weft-hpc/weft/internal/mem"
	"github.com/weft-hpc/weft/internal/sched"
)

// call is a collective whose arguments are being checked. The first fault found stands.
type call struct {
	core.Call
	comm *core.Comm
	err  error
}

// describe starts on a collective with elements of type T.
func describe[T any](k *call, c *weft.Comm, kind sched.Kind, dst, src []T) {
	k.comm, k.Kind, k.Dst, k.Src = (*core.Comm)(c), kind, mem.Bytes(dst), mem.Bytes(src)
	k.Type, k.err = core.Describe[T](k.comm)
	k.Element = max(mem.SizeOf[T](), 1)
}

func (k *call) refuse(format string, args ...any) {
	if k.err == nil {
		k.err = fault.Invalid("%v: "+format, append([]any{k.Kind}, args...)...)
	}
}

// rooted sets the root, and reports whether the call is valid so far and this rank is the root.
func (k *call) rooted(root int) bool {
	if k.Root = root; k.err == nil && k.comm.CheckRank(root) != nil {
		k.refuse("root %d is not between 0 and %d", root, k.comm.Size()-1)
	}
	return k.err == nil && k.comm.Rank() == root
}

// equal checks a dst and a src of one length.
func (k *call) equal() {
	if k.Bytes = len(k.Src); len(k.Dst) != len(k.Src) {
		k.refuse("dst has %d elements and src %d; they must be equal", len(k.Dst)/k.Element, len(k.Src)/k.Element)
	}
	k.alias(k.Dst, k.Src, 0)
}

// blocks checks a slice that has a block for each rank against one that is a single block.
func (k *call) blocks(all []byte, allName string, one []byte, oneName string) {
	if k.err != nil {
		return
	}
	if k.Bytes = len(one); len(all) != len(one)*k.comm.Size() {
		k.refuse("%s has %d elements, and must have %d ranks × the %d of %s",
			allName, len(all)/k.Element, k.comm.Size(), len(one)/k.Element, oneName)
	}
	k.alias(all, one, k.comm.Rank()*len(one))
}

// alias allows inner to overlap outer only by lying at offset in it.
func (k *call) alias(outer, inner []byte, offset int) {
	if mem.Overlap(outer, inner) {
		at, within := mem.Offset(inner, outer)
		if k.InPlace = within && at == offset; !k.InPlace {
			k.refuse("dst and src overlap, but neither is the other, or this rank's block of it")
		}
	}
}

// start begins the collective, or refuses it.
func (k *call) start() weft.Request {
	switch {
	case k.err == nil:
		return weft.Request(k.comm.Start(&k.Call))
	case k.comm == nil:
		return weft.Request(core.Failed(k.err))
	}
	return weft.Request(k.comm.Refuse(k.err))
}
