package offloaded

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/weft-hpc/weft/internal/core"
	"github.com/weft-hpc/weft/internal/fault"
	"github.com/weft-hpc/weft/internal/transport"
	"github.com/weft-hpc/weft/offload"
	"github.com/weft-hpc/weft/verbs"
)

// executor is a communicator's core.Deputy. The engine's lock guards it.
//
// A leader takes a turn in the group for each of the communicator's, whoever runs that and even if it
// was refused, so the group's ballots never fall out of step.
type executor struct {
	*process
	layout
	comm  *core.Comm
	group *offload.Group // nil unless this rank leads

	next       uint32        // the first turn that has no operation yet
	unfinished atomic.Uint32 // the first that the group has not seen through
	queued     []*operation  // in order, behind one that is not ready for the card
	live       []*operation  // those with a collective, in order
}

// Start implements core.Executor.
func (x *executor) Start(c *core.Collective) bool {
	x.next++
	r := x.recipe(c.Call)
	if r == nil {
		x.abstain(offload.Pass)
		return false
	}
	o := &operation{executor: x, collective: c, recipe: r}
	x.live = append(x.live, o)
	o.begin()
	return true
}

// Retired implements core.Deputy.
func (x *executor) Retired(turn uint32) {
	if turn == x.next {
		x.next++
		x.abstain(offload.Refuse)
	}
}

// abstain takes a turn in the group with no data.
func (x *executor) abstain(kind offload.Kind) {
	if x.group != nil {
		x.queued = append(x.queued, &operation{executor: x, vote: offload.Collective{Kind: kind}})
		x.submit()
	}
}

// submit gives the group the turns that are ready.
func (x *executor) submit() {
	ready := 0
	for ; ready < len(x.queued) && x.queued[ready].vote.Kind != 0; ready++ {
		x.queued[ready].enter()
	}
	x.queued = slices.Delete(x.queued, 0, ready)
}

// Abort implements core.Executor.
func (x *executor) Abort(c *core.Collective, err error) {
	o := x.live[slices.IndexFunc(x.live, func(o *operation) bool { return o.collective == c })]
	o.err = err
	o.advance(nil)
}

// Review implements core.Deputy. It fails the collectives that the card can no longer finish.
func (x *executor) Review() {
	for _, o := range slices.Clone(x.live) {
		if o.collective != nil { // ending one may end others
			o.advance(nil)
		}
	}
	x.unblock()
}

// unblock stops the group if it holds the buffer of a failed collective and may never let go.
// Ordinarily a failed collective just waits for its ballot, which leaves the group usable. Earlier
// collectives finish first.
func (x *executor) unblock() {
	if x.group == nil {
		return
	}
	if err := cmp.Or(x.comm.Broken(), x.comm.Halted(x.unfinished.Load())); err != nil {
		x.group.Abort(err)
		return
	}
	i := slices.IndexFunc(x.live, func(o *operation) bool { return o.onCard })
	if i < 0 || x.live[i].err == nil {
		return
	}
	if err := x.comm.Halted(x.live[i].collective.Turn()); err != nil {
		x.group.Abort(err)
	} else if x.comm.Closing() {
		x.group.Abort(x.comm.Excuse(x.rank))
	}
}

// Close implements core.Executor. The group lasts until the other leaders have closed too.
func (x *executor) Close() {
	if x.group != nil {
		x.group.Close()
	}
}

// watch waits for the group to stop. Unless all leaders have seen why, it tells them.
func (x *executor) watch() {
	cause := x.group.Stopped()
	if errors.Is(cause, offload.ErrClosed) {
		return
	}
	if _, failed := errors.AsType[verbs.Status](cause); failed {
		select {
		case <-time.After(obituaryWait):
		case <-x.running.Done():
		}
	}
	e := x.engine
	e.Enter()
	defer e.Leave()
	if x.comm.Broken() != nil || x.running.Err() != nil {
		return
	}
	turn := x.unfinished.Load()
	audience := x.leaders
	if left, ok := errors.AsType[*offload.MismatchError](cause); ok {
		cause, audience = x.comm.Excuse(x.leaders[left.Member]), nil
	} else if x.comm.Halted(turn) != nil {
		audience = nil
	} else if _, blamed := errors.AsType[*fault.RankError](cause); !blamed {
		cause = fmt.Errorf("weft: rank %d can offload no more collectives on this communicator: %w", x.rank, cause)
	}
	x.comm.Halt(audience, turn, cause)
	e.Flush()
}

// A task usually fails because its peer has died, which a card may notice before the engine does.
const obituaryWait = transport.LossDeadline + 2*time.Second
