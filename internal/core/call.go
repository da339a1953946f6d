package core

import (
	"github.com/weft-hpc/weft/internal/board"
	"github.com/weft-hpc/weft/internal/fault"
	"github.com/weft-hpc/weft/internal/kernel"
	"github.com/weft-hpc/weft/internal/mem"
	"github.com/weft-hpc/weft/internal/sched"
)

// Call is one rank's valid arguments to a collective.
type Call struct {
	Kind    sched.Kind // zero for a Plan
	Purpose Purpose
	Type    kernel.Type
	Op      kernel.Op // zero with a Reducer of the program's own, which may not commute
	InPlace bool
	Root    int
	Element int
	Bytes   int // as in sched.Call

	Dst, Src []byte
	Reducer  board.Reducer

	// The uneven collectives' slices by rank. With Grow, the receives make those of Dsts.
	Dsts, Srcs mem.Slices
	Grow       bool

	Plan *Plan
}

// Plan is a schedule that a program built, with the buffers and operators that its steps name.
type Plan struct {
	Schedule sched.Schedule
	Buffers  [][]byte
	Reducers []board.Reducer
}

// Purpose tells the collectives inside other calls from the program's own.
type Purpose uint8

// The purposes.
const (
	ForProgram Purpose = iota
	ForPlan
	ForSplit
	ForDup
	ForWindow
)

var purposeNames = [...]string{ForPlan: "a Schedule", ForSplit: "Split", ForDup: "Dup", ForWindow: "a window's constructor"}

// A signature is what ranks compare: which call it is, in the top bits, and a hash of the arguments
// that must agree. Two lengths below 128 MiB never share a hash. Zero stands for a refused call.
const (
	hashBits     = 27
	firstPurpose = 24
)

func (c *Call) signature() uint32 {
	name := uint32(c.Kind)
	if c.Purpose != ForProgram {
		name = firstPurpose + uint32(c.Purpose)
	}
	rest := uint64(c.Root)<<40 ^ uint64(c.Element)<<16 ^ uint64(c.Type)<<8 ^ uint64(c.Op) ^ uint64(c.Bytes)>>hashBits<<56
	if c.Kind == sched.Allgatherv {
		for rank := range c.Dsts.Len() {
			if !c.Grow {
				rest = mix(rest) + uint64(len(c.Dsts.Bytes(rank)))
			}
		}
	}
	return name<<hashBits | (uint32(mix(rest)>>32)+uint32(c.Bytes))&(1<<hashBits-1)
}

func mix(x uint64) uint64 { return (x ^ x>>32) * 0x9e3779b97f4a7c15 }

func callName(signature uint32) string {
	name := signature >> hashBits
	if purpose := int(name) - firstPurpose; purpose > 0 && purpose < len(purposeNames) {
		return purposeNames[purpose]
	}
	return sched.Kind(name).String()
}

// disagreement explains why a rank's signature is not this one's.
func (c *Comm) disagreement(ours uint32, rank int, theirs uint32) error {
	switch {
	case theirs == 0:
		return refusedBy(rank, fault.ErrInvalid)
	case ours>>hashBits != theirs>>hashBits:
		return fault.Mismatch("rank %d called %s where rank %d called %s", c.rank, callName(ours), rank, callName(theirs))
	}
	return fault.Mismatch("ranks %d and %d called %s with different roots, lengths, element types or operators",
		c.rank, rank, callName(ours))
}

func refusedBy(rank int, why error) error {
	return fault.Mismatch("rank %d refused the collective: %w", rank, why)
}

// builtin is the Reducer for a kernel.
type builtin struct {
	combine kernel.Func
	typ     kernel.Type
	op      kernel.Op
}

var builtins [kernel.Complex128 + 1][kernel.Xor + 1]builtin

func init() {
	for t := range builtins {
		for op := range builtins[t] {
			builtins[t][op] = builtin{kernel.For(kernel.Type(t), kernel.Op(op)), kernel.Type(t), kernel.Op(op)}
		}
	}
}

// Builtin returns the Reducer for an operator, or nil if a reduction cannot apply it to the type.
func Builtin(t kernel.Type, op kernel.Op) board.Reducer {
	if op > kernel.Xor || builtins[t][op].combine == nil {
		return nil
	}
	return &builtins[t][op]
}

func (b *builtin) Combine(dst, left, right []byte) { b.combine(dst, left, right) }

func (b *builtin) Identity(dst []byte) { kernel.Identity(b.typ, b.op, dst) }
