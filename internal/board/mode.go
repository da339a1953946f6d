package board

import "github.com/weft-hpc/weft/internal/sched"

// mode is how a collective's data moves. It follows from the call alone, so ranks that agree on the
// call agree on the mode.
type mode uint8

const (
	// elsewhere: the caller runs a schedule of messages instead.
	elsewhere mode = iota
	// staged: ranks copy their data onto the board, and each builds its own result from there.
	staged
	// pooled: a staged Allreduce whose combining is shared out, and whose one result all copy.
	pooled
	// direct: data moves between the ranks' own buffers, in pieces that any of them may take.
	direct
)

const (
	// stageLimit is the most that a rank stages for one call. Beyond it, the second copy costs more
	// than the system calls of direct access.
	stageLimit = 256 << 10

	// poolAbove is how much combining a rank must be spared to pay for a second wait.
	poolAbove = 16 << 10

	// foldLimit is the most that one rank is left to combine alone.
	foldLimit = 1 << 20
)

func (b *Board) choose(c *sched.Call) mode {
	ranks := len(b.members)
	fits := b.contribution(c) <= stageLimit
	switch c.Kind {
	case 0, sched.Gatherv, sched.Scatterv, sched.Allgatherv, sched.Alltoallv: // zero is a program's own
		return elsewhere
	case sched.Allreduce:
		if fits && (ranks-2)*c.Bytes > poolAbove {
			return pooled
		}
	case sched.Reduce, sched.Scan, sched.Exscan:
		fits = fits && (ranks*c.Bytes <= foldLimit || c.Bytes <= poolAbove)
	}
	switch {
	case fits:
		return staged
	case b.memory.Group.CMA:
		return direct
	}
	return elsewhere
}

// contribution returns the bytes that a rank with something to give gives.
func (b *Board) contribution(c *sched.Call) int {
	switch c.Kind {
	case sched.Scatter, sched.Alltoall, sched.ReduceScatter:
		return c.Bytes * len(b.members)
	}
	return c.Bytes
}

// gives reports whether this rank has data to stage.
func (b *Board) gives(t *task) bool {
	switch t.Kind {
	case sched.Bcast, sched.Scatter:
		return b.rank == t.Root
	case sched.Gather:
		return b.rank != t.Root
	case sched.Reduce:
		return b.rank != t.Root || t.InPlace
	}
	return true
}

// needs returns the range of ranks whose notices a task must see.
func (b *Board) needs(t *task) (first, end int) {
	if t.mode != staged {
		return 0, len(b.members)
	}
	switch t.Kind {
	case sched.Bcast, sched.Scatter:
		return t.Root, t.Root + 1
	case sched.Gather, sched.Reduce:
		if b.rank != t.Root {
			return 0, 0
		}
	case sched.Scan, sched.Exscan:
		return 0, b.rank + 1
	}
	return 0, len(b.members)
}

// selfSufficient reports whether posting its notice is all that a task has to do.
func (b *Board) selfSufficient(t *task) bool {
	if t.mode != staged {
		return t.mode == elsewhere
	}
	switch t.Kind {
	case sched.Bcast, sched.Scatter:
		return b.rank == t.Root
	case sched.Gather, sched.Reduce:
		return b.rank != t.Root
	}
	return false
}

// stagedBytes returns how much of the staging area a task takes.
func (b *Board) stagedBytes(t *task) int {
	switch t.mode {
	case elsewhere:
		return 0
	case direct:
		if b.relayPiece(t) > 0 {
			return b.relayedBytes(t)
		}
		return claimSize * len(b.members)
	case pooled:
		return poolClaim(t) + claimSize
	}
	if n := b.contribution(&t.Call); n > inlineSize && b.gives(t) {
		return n
	}
	return 0
}

// post fills in and publishes a task's notice.
func (b *Board) post(t *task, n *notice) {
	switch t.mode {
	case elsewhere:
		b.publish(t, n)
	case staged:
		b.postStaged(t, n)
	case pooled:
		b.postPooled(t, n)
	case direct:
		b.postDirect(t, n)
	}
}

// work does the next piece of a task whose notices are in, and reports whether there was one.
func (b *Board) work(t *task) bool {
	switch {
	case t.mode == staged:
		return b.collect(t)
	case t.mode == pooled:
		return b.workPooled(t)
	case t.Reducer != nil:
		return b.workReduction(t)
	}
	return b.workCopies(t)
}

func block(b []byte, index, size int) []byte { return b[index*size:][:size] }

// ownBlock returns the part of a collective that goes from this rank to itself.
func (b *Board) ownBlock(t *task) (dst, src []byte) {
	atRoot := b.rank == t.Root
	switch {
	case t.InPlace:
	case t.Kind == sched.Allgather, t.Kind == sched.Gather && atRoot:
		return block(t.Dst, b.rank, t.Bytes), t.Src
	case t.Kind == sched.Scatter && atRoot:
		return t.Dst, block(t.Src, b.rank, t.Bytes)
	case t.Kind == sched.Alltoall:
		return block(t.Dst, b.rank, t.Bytes), block(t.Src, b.rank, t.Bytes)
	}
	return nil, nil
}
