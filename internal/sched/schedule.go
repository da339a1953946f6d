// Package sched turns a collective call into one rank's schedule of sends, receives, reductions and
// copies. Its algorithms are pure functions: they know nothing of transports or of element types.
package sched

// Schedule is one rank's part in a collective. It is immutable, so that calls can share it.
//
// A round's steps start in order, and its local steps (Copy, Combine, Identity) finish at once. The
// next round starts when all the transfers of this one have finished. A Send may not finish until
// its Recv has started. Rounds are local: they need not line up between ranks. The transfers from
// one rank to another match in the order in which they start, and must agree in length.
type Schedule struct {
	Rounds  [][]Step
	Scratch int // bytes in the Scratch buffer, which starts with arbitrary contents
}

// Step is one action of a schedule.
type Step struct {
	Action Action

	// Operator picks Combine's from those of a program's own schedule. The algorithms leave it zero.
	Operator int32

	Peer int // for Send and Recv; never the rank itself
	To   Ref // written by Recv, Copy, Combine and Identity
	From Ref // read by Send and Copy; the left operand of Combine
	With Ref // the right operand of Combine
}

// Action is what a Step does.
type Action uint8

// The actions. The operands of Combine are identical or disjoint, and hold whole elements.
const (
	Send     Action = iota + 1
	Recv            // a transfer may be empty
	Copy            // To = From
	Combine         // To = From ∘ With
	Identity        // To = the operator's identity
)

// Ref names bytes of one of a call's buffers.
type Ref struct {
	Buffer         Buffer
	Offset, Length int
}

// Buffer indexes the table of a call's buffers.
type Buffer int32

// The buffers of every call. Bcast has only Dst, which the root reads.
const (
	Scratch Buffer = iota
	Dst
	Src
	firstBlock
)

// DstOf names the slice that an uneven collective receives from rank.
func DstOf(rank int) Buffer { return firstBlock + Buffer(2*rank) }

// SrcOf names the slice that an uneven collective sends to rank.
func SrcOf(rank int) Buffer { return firstBlock + Buffer(2*rank+1) }

// Whole as a Ref's Length means all of the buffer. It lets uneven collectives reuse a schedule
// whatever their lengths.
const Whole = -1
