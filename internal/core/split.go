package core

import (
	"cmp"
	"slices"

	"github.com/weft-hpc/weft/internal/board"
	"github.com/weft-hpc/weft/internal/host"
	"github.com/weft-hpc/weft/internal/kernel"
	"github.com/weft-hpc/weft/internal/mem"
	"github.com/weft-hpc/weft/internal/sched"
)

// identity is what a new communicator takes from its rank 0.
type identity struct {
	context uint64
	place   host.Place
}

// The contexts that every process knows from the start. Later ones hold their maker's number.
const (
	worldContext = iota
	farewellContext
	contextBits = 40
)

// propose returns an identity that no other communicator has, for one of up to so many ranks.
func (e *Engine) propose(ranks int) identity {
	e.nextContext++
	return identity{
		context: uint64(e.Job.Rank+1)<<contextBits | e.nextContext,
		place:   e.Group.Heap.Reserve(board.Size(min(ranks, len(e.Group.Members)))),
	}
}

// An origin is the call that makes a communicator, in terms that all its ranks share.
type origin struct {
	parent uint64
	shrink uint64 // 1 for Shrink, which alone may follow a call that a death has failed
}

// create runs a collective that makes a communicator. agree is called with the lock held, and
// returns a nil group to a rank that gets none.
func (c *Comm) create(from origin, agree func() (identity, *group, error)) (*Comm, error) {
	e := c.engine
	e.Enter()
	e.creating = append(e.creating, from)
	id, g, err := agree()
	var made *Comm
	if err == nil && g != nil {
		made = e.adopt(id.context, g, id.place)
		made.closed, made.origin = e.left, from
	}
	i := slices.Index(e.creating, from)
	if e.creating = slices.Delete(e.creating, i, i+1); len(e.creating) == 0 && !e.stopped {
		for _, other := range e.comms {
			if other.group == nil {
				other.dissolve() // its messages were late, not early
			}
		}
	}
	e.Leave()
	if made == nil {
		return nil, err
	}
	return made, nil
}

// Dup returns a communicator of the same ranks. Its purpose is that of the call that it is part of.
func (c *Comm) Dup(purpose Purpose) (*Comm, error) {
	made, err := c.create(origin{parent: c.context}, func() (identity, *group, error) {
		id := make([]identity, 1)
		if c.rank == 0 && !c.closed {
			id[0] = c.engine.propose(c.Size())
		}
		// Unlike a broadcast, this ends nowhere before every rank has started it.
		bytes := mem.Bytes(id)
		err := c.engine.Await(c.start(&Call{
			Kind: sched.Allreduce, Purpose: purpose, Dst: bytes, Src: bytes, InPlace: true,
			Bytes: len(bytes), Element: 8, Type: kernel.Uint64, Op: kernel.Or, Reducer: Builtin(kernel.Uint64, kernel.Or),
		}))
		return id[0], c.group, err
	})
	if purpose != ForDup {
		return made, err
	}
	return made.equip(err)
}

// Split divides the ranks by color. Those with a negative one get nil.
func (c *Comm) Split(color, key int) (*Comm, error) {
	type wish struct {
		color, key, rank int
		identity
	}
	made, err := c.create(origin{parent: c.context}, func() (identity, *group, error) {
		wishes := make([]wish, c.Size())
		if wishes[c.rank] = (wish{color: color, key: key, rank: c.rank}); color >= 0 && !c.closed {
			wishes[c.rank].identity = c.engine.propose(c.Size())
		}
		if err := c.engine.Await(c.start(gatherInPlace(c, wishes, ForSplit))); err != nil || color < 0 {
			return identity{}, nil, err
		}
		wishes = slices.DeleteFunc(wishes, func(w wish) bool { return w.color != color })
		slices.SortStableFunc(wishes, func(a, b wish) int { return cmp.Compare(a.key, b.key) })
		processes := make([]int32, len(wishes))
		for rank, w := range wishes {
			processes[rank] = c.processes[w.rank]
		}
		return wishes[0].identity, c.engine.newGroup(processes), nil
	})
	return made.equip(err)
}

// SplitHost divides the ranks by host.
func (c *Comm) SplitHost() (*Comm, error) {
	job := c.engine.Job
	return c.Split(int(job.Hosts[job.Rank]), 0)
}

func gatherInPlace[T any](c *Comm, all []T, purpose Purpose) *Call {
	own := mem.Bytes(all[c.rank:][:1])
	return &Call{Kind: sched.Allgather, Purpose: purpose, Dst: mem.Bytes(all), Src: own, InPlace: true, Bytes: len(own), Element: 1}
}

// Exchange gives every rank the element of all that each holds at its own rank.
func Exchange[T any](c *Comm, all []T, purpose Purpose) error {
	return c.Start(gatherInPlace(c, all, purpose)).Wait()
}
