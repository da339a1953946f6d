package offloaded

import (
	"errors"
	"slices"

	"github.com/weft-hpc/weft/internal/core"
	"github.com/weft-hpc/weft/internal/fault"
	"github.com/weft-hpc/weft/offload"
)

// operation is one turn: the host's schedule before, the card's part, and the host's schedule after.
type operation struct {
	*executor
	collective *core.Collective // nil if the turn is not ours to finish, or has been
	recipe     *recipe
	vote       offload.Collective // its Kind is zero until the turn is ready for the card
	err        error              // the collective has been aborted

	onHost, onCard bool // these parts hold the buffers
	crossed        bool // the card's part has succeeded, or this rank has none
}

func (o *operation) begin() {
	o.onHost, o.crossed = true, o.group == nil
	if o.group != nil {
		o.collective.Offload()
		o.queued = append(o.queued, o)
		if o.recipe.alongside {
			o.ready()
		}
	}
	o.collective.Run(&o.recipe.before, func(err error) {
		if o.onHost, o.err = false, err; err == nil && o.group != nil && !o.recipe.alongside {
			o.ready()
		}
		o.advance(nil)
	})
}

// ready offers the card its part.
func (o *operation) ready() {
	o.vote = o.recipe.card
	o.vote.Label = uint64(o.collective.Signature)
	if ref := o.recipe.buffer; ref.Length > 0 {
		o.vote.Buffer = o.collective.Buffer(ref.Buffer)[:ref.Length]
	}
	o.submit()
}

// enter starts the turn in the group. If that has stopped, the engine will hear why.
func (o *operation) enter() {
	taken := o.collective != nil
	err := o.group.Start(o.vote, func(err error) {
		mismatch, _ := errors.AsType[*offload.MismatchError](err)
		refusal, _ := errors.AsType[*offload.RefusalError](err)
		if err == nil || refusal != nil || mismatch != nil && mismatch.Theirs != offload.Leave {
			o.unfinished.Add(1)
		}
		if !taken {
			return
		}
		o.engine.Enter()
		defer o.engine.Leave()
		o.onCard, o.crossed = false, err == nil
		o.advance(o.explain(mismatch, refusal))
		o.engine.Flush()
	})
	o.onCard = err == nil
}

// explain returns the error that a ballot gives this collective. If it is nil although the card's part
// failed, the engine will abort the collective with a better one: that of the rank that refused, died
// or left.
func (o *operation) explain(mismatch *offload.MismatchError, refusal *offload.RefusalError) error {
	switch {
	case refusal != nil:
		return fault.Mismatch("rank %d refused the collective: %w", o.rank, refusal)
	case mismatch == nil || mismatch.Theirs == offload.Refuse || mismatch.Theirs == offload.Leave:
		return nil
	case mismatch.Theirs == mismatch.Ours:
		return fault.Mismatch("ranks %d and %d called %v with different roots, lengths or element types",
			o.rank, o.leaders[mismatch.Member], o.collective.Kind)
	}
	return fault.Mismatch("rank %d called %v where rank %d called another collective", o.rank, o.collective.Kind, o.leaders[mismatch.Member])
}

// advance fails the collective if it must, and otherwise takes the next step if no part is running.
func (o *operation) advance(failure error) {
	c := o.collective
	if failure == nil && !o.crossed {
		failure = o.comm.Halted(c.Turn())
	}
	if failure != nil && o.err == nil {
		// This comes back to advance, through Abort or the end of the schedule.
		o.err = failure
		c.Fail(failure)
	} else if !o.onHost && !o.onCard && (o.err != nil || o.crossed) {
		o.leave()
		if o.err != nil {
			c.Finish(o.err)
		} else {
			c.Run(&o.recipe.after, nil)
		}
	}
	o.unblock()
}

// leave parts the operation from its collective. A turn that never reached the card is refused there.
func (o *operation) leave() {
	o.collective, o.vote = nil, offload.Collective{Kind: offload.Refuse}
	o.live = slices.DeleteFunc(o.live, func(other *operation) bool { return other == o })
	o.submit()
}
