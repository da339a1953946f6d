// Package kernel combines arrays of numbers element by element, with the widest vector instructions
// that the processor has. Every kernel gives the same bits as Go's operators, and all processors of one
// architecture give the same bits as each other. Between amd64 and arm64, only the bits of a NaN may differ.
// Complex products round every step, where Go's compiler is free to fuse them.
package kernel

// Op is a way to combine two elements. The zero Op is invalid.
type Op uint8

// The operators, in the order of package weft's.
const (
	Sum Op = iota + 1
	Prod
	Min
	Max
	And
	Or
	Xor
	Replace // the right operand
	NoOp    // the left operand
)

// Type is the underlying type of an element. Ranks exchange it, so its values are fixed.
type Type uint8

// The element types. Opaque is any other type without pointers: it suits only Replace and NoOp.
const (
	Opaque Type = iota
	Int8
	Int16
	Int32
	Int64
	Uint8
	Uint16
	Uint32
	Uint64
	Float32
	Float64
	Complex64
	Complex128
)

// Func sets dst[i] = left[i] ∘ right[i]. The slices have one length, a whole number of elements, and
// any alignment. Each pair of them is identical or disjoint. A Func cannot be preempted, so callers
// give it a few hundred KiB at most.
type Func func(dst, left, right []byte)
