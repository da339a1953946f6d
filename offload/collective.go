package offload

import (
	"encoding/binary"
	"fmt"
	"hash/fnv"
	"slices"
)

// Kind is what a member does with its turn in a group.
type Kind uint8

// The kinds of turn.
const (
	Barrier   Kind = iota + 1
	Bcast          // Buffer goes from Root to every other member
	Allgather      // each member's block of Buffer goes to every other
	Pass           // nothing: for a collective that runs by other means
	Refuse         // nothing, and the turn fails on every member
	Leave          // what Close does; not for Start
)

// String names the kind, as in "Bcast".
func (k Kind) String() string {
	if k < Barrier || k > Leave {
		return fmt.Sprintf("Kind(%d)", uint8(k))
	}
	return [...]string{"Barrier", "Bcast", "Allgather", "Pass", "Refuse", "Leave"}[k-Barrier]
}

// Collective is one member's part in a turn. Members must agree on all but the contents of Buffer.
type Collective struct {
	Kind   Kind
	Buffer []byte
	Root   int

	// Blocks are the lengths of the members' blocks, which lie end to end and fill Buffer. Nil means
	// equal blocks.
	Blocks []int

	// Label is anything else on which members must agree.
	Label uint64
}

// MismatchError ends a turn, on every member, if they disagree on it or one refuses it. The group
// remains usable, unless a member has closed it.
type MismatchError struct {
	Member       int  // one that refused, or else one that differs from this member
	Theirs, Ours Kind // equal if the two differ in root, length or label
}

func (e *MismatchError) Error() string {
	switch e.Theirs {
	case Refuse:
		return fmt.Sprintf("offload: member %d refused the collective", e.Member)
	case e.Ours:
		return fmt.Sprintf("offload: member %d called %v with another root or length", e.Member, e.Theirs)
	default:
		return fmt.Sprintf("offload: member %d called %v, not %v", e.Member, e.Theirs, e.Ours)
	}
}

// RefusalError ends a turn on a member that could not take it. The others get a MismatchError.
type RefusalError struct{ Err error }

func (e *RefusalError) Error() string { return e.Err.Error() }

// Unwrap returns the cause.
func (e *RefusalError) Unwrap() error { return e.Err }

// voteBytes is the size of a vote: a kind, and a hash of the arguments.
const voteBytes = 8

type vote [voteBytes]byte

func (v vote) kind() Kind { return Kind(v[0]) }

func (c *Collective) vote() (v vote) {
	hash := fnv.New64a()
	add := func(n uint64) {
		binary.LittleEndian.PutUint64(v[:], n)
		_, _ = hash.Write(v[:]) // never fails
	}
	add(uint64(len(c.Buffer)))
	add(uint64(c.Root))
	add(c.Label)
	for _, length := range c.Blocks {
		add(uint64(length))
	}
	binary.LittleEndian.PutUint64(v[:], hash.Sum64()&^0xff|uint64(c.Kind))
	return v
}

// count reads everyone's votes, and returns why they are not unanimous for going ahead.
func count(votes []byte, ours vote) *MismatchError {
	var found *MismatchError
	for member := range len(votes) / voteBytes {
		theirs := vote(votes[member*voteBytes:])
		// A member's leaving must be seen by all, and a refusal explains more than a difference.
		if (theirs != ours || theirs.kind() == Refuse) && (found == nil || theirs.kind() >= Refuse && theirs.kind() > found.Theirs) {
			found = &MismatchError{Member: member, Theirs: theirs.kind(), Ours: ours.kind()}
		}
	}
	return found
}

// movesData reports whether any of the votes comes with a list of data.
func movesData(votes []byte) bool {
	for v := range slices.Chunk(votes, voteBytes) {
		if kind := vote(v).kind(); kind == Bcast || kind == Allgather {
			return true
		}
	}
	return false
}

// normalize checks c for a group of size, and clears what its kind ignores.
func (c *Collective) normalize(size int) error {
	switch c.Kind {
	case Barrier, Pass, Refuse:
		*c = Collective{Kind: c.Kind, Label: c.Label}
	case Bcast:
		if c.Blocks = nil; c.Root < 0 || c.Root >= size {
			return invalid("root %d is not in a group of %d", c.Root, size)
		}
	case Allgather:
		c.Root = 0
		return c.normalizeBlocks(size)
	default:
		return invalid("there is no collective of kind %d", c.Kind)
	}
	return nil
}

// normalizeBlocks leaves Blocks nil if they are equal, and otherwise a copy.
func (c *Collective) normalizeBlocks(size int) error {
	if c.Blocks == nil {
		if len(c.Buffer)%size != 0 {
			return invalid("%d bytes do not make %d equal blocks", len(c.Buffer), size)
		}
		return nil
	}
	left, equal := len(c.Buffer), true
	for _, length := range c.Blocks {
		if length < 0 || length > left {
			left = -1
			break
		}
		left, equal = left-length, equal && length == c.Blocks[0]
	}
	if len(c.Blocks) != size || left != 0 {
		return invalid("Blocks must be %d lengths that add up to %d", size, len(c.Buffer))
	}
	if c.Blocks = slices.Clone(c.Blocks); equal {
		c.Blocks = nil
	}
	return nil
}

// blockStarts returns where each of size blocks starts in so many bytes, and then where they end.
func blockStarts(blocks []int, size, bytes int) []int {
	starts := make([]int, size+1)
	for i := range size {
		if starts[i+1] = starts[i] + bytes/size; blocks != nil {
			starts[i+1] = starts[i] + blocks[i]
		}
	}
	return starts
}
