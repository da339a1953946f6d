package offload

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"
)

const (
	window      = 16 // turns on the card at once
	cachedPlans = 64

	// A failure need not wake the driver, which watches only the master, so it also looks this often.
	patrol = 200 * time.Millisecond
)

// turn is a started collective.
type turn struct {
	Collective
	done    func(error)
	refusal error // why this member votes to refuse

	ours         vote
	votes        []byte
	ballot, data list
	counted      bool
	mismatch     *MismatchError
}

type planKey struct {
	kind        Kind
	root, bytes int
}

// drive is the group's goroutine. It connects, ends turns and refills queues. It has no part in a
// list that fits its queues.
func (g *Group) drive(ctx context.Context) {
	err := g.connect(ctx, nil)
	close(g.connected)
	timer := time.NewTimer(patrol)
	defer timer.Stop()
	for err == nil && ctx.Err() == nil {
		var t *turn
		var idle bool
		if t, idle, err = g.advance(); err != nil {
			break
		}
		if t != nil {
			err = g.end(ctx, t)
			continue
		}
		if timer.Stop(); !idle {
			timer.Reset(patrol)
		}
		select {
		case <-g.wake:
		case <-timer.C:
		case <-ctx.Done():
		}
	}
	g.stop(cmp.Or(context.Cause(ctx), err))
}

// connect makes a data lane, and at first the ballots' lane too. It closes the old data lane once
// every neighbour has finished with it.
func (g *Group) connect(ctx context.Context, old *lane) error {
	c := &g.config
	lanes := []*lane{newLane(g.device, c.Rank, c.Size, c.Depth, g.wake)}
	retire := func() error { return nil }
	if old == nil {
		lanes = append(lanes, newLane(g.device, c.Rank, c.Size, c.Depth, g.wake))
	} else {
		retire = old.close
	}
	err := errors.Join(connect(ctx, c.Exchange, c.Rank, retire, lanes...), retire())

	g.mu.Lock()
	defer g.mu.Unlock()
	if g.data = lanes[0]; old == nil {
		g.ballots = lanes[1]
	}
	if err != nil {
		g.err = err // nothing may be launched now
		return err
	}
	// Whatever followed the failed turn on the old lane is suspect, and has ended nowhere. Run it again.
	for i, t := range g.turns[:g.launched] {
		ran := t.data.plan != nil
		err = errors.Join(err, t.data.drop())
		if ran && i > 0 && err == nil {
			err = g.startData(t)
		}
	}
	g.err = err
	return err
}

// launch puts waiting turns on the lanes, and feeds those.
func (g *Group) launch() error {
	if g.data == nil || g.err != nil {
		return g.err
	}
	for ; g.launched < min(len(g.turns), window); g.launched++ {
		t := g.turns[g.launched]
		if t.Kind == Leave && g.launched > 0 {
			break // this vote promises that we need our peers no more
		}
		if t.refusal == nil {
			t.refusal = g.startData(t)
		}
		if t.refusal != nil {
			t.Collective = Collective{Kind: Refuse}
		}
		t.ours = t.vote()
		copy(t.votes[g.config.Rank*voteBytes:], t.ours[:])
		m, err := g.ballots.reach(t.votes, true)
		if err != nil {
			g.err = err
			return err
		}
		t.ballot.start(g.ballots, g.ballot, m)
	}
	return errors.Join(g.data.feed(), g.ballots.feed())
}

func (g *Group) startData(t *turn) error {
	if len(t.Buffer) == 0 || g.config.Size == 1 {
		return nil
	}
	p, err := g.plan(&t.Collective)
	if err != nil {
		return err
	}
	m, err := g.data.reach(t.Buffer, len(p.arrivals) > 0)
	if err == nil {
		t.data.start(g.data, p, m)
	}
	return err
}

func (g *Group) plan(c *Collective) (p *plan, err error) {
	key := planKey{c.Kind, c.Root, len(c.Buffer)}
	if p = g.plans[key]; p != nil && c.Blocks == nil {
		return p, nil
	}
	if c.Kind == Bcast {
		p, err = g.planner.bcast(c.Root, len(c.Buffer))
	} else {
		p, err = g.planner.allgather(blockStarts(c.Blocks, g.config.Size, len(c.Buffer)))
	}
	if err == nil && c.Blocks == nil {
		if len(g.plans) == cachedPlans {
			clear(g.plans)
		}
		g.plans[key] = p
	}
	return p, err
}

// advance feeds the lanes, and returns the oldest turn if it has its result.
func (g *Group) advance() (t *turn, idle bool, err error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if err := g.launch(); err != nil || len(g.turns) == 0 {
		return nil, true, err
	}
	t = g.turns[0]
	if !t.counted {
		if ended, err := t.ballot.ended(); !ended {
			return nil, false, wireError(err)
		}
		if err := t.ballot.finish(); err != nil {
			return nil, false, err
		}
		t.counted, t.mismatch = true, count(t.votes, t.ours)
	}
	// Only now does a failure of the data mean anything: a mismatch causes them too.
	if t.mismatch == nil && t.data.plan != nil {
		if ended, err := t.data.ended(); !ended {
			return nil, false, wireError(err)
		}
		if err := t.data.finish(); err != nil {
			return nil, false, err
		}
	}
	return t, false, nil
}

func wireError(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("offload: a task failed: %w", err)
}

// end reports the result of the oldest turn. If a mismatch has put the data lane's connections out of
// step, it first replaces that. An error stops the group.
func (g *Group) end(ctx context.Context, t *turn) error {
	var result error
	if t.refusal != nil {
		result = &RefusalError{t.refusal}
	} else if t.mismatch != nil {
		result = t.mismatch
	}
	switch {
	case t.Kind == Leave:
		return ErrClosed
	case t.mismatch == nil:
	case t.mismatch.Theirs == Leave:
		return t.mismatch // every member sees it
	case movesData(t.votes):
		g.mu.Lock()
		old := g.data
		g.data = nil
		g.mu.Unlock()
		if err := g.connect(ctx, old); err != nil {
			return err
		}
	}
	done := t.done
	g.mu.Lock()
	g.turns[0] = nil
	g.turns, g.launched = g.turns[1:], g.launched-1
	*t = turn{votes: t.votes, ballot: t.ballot, data: t.data}
	if len(g.spare) < window {
		g.spare = append(g.spare, t)
	}
	g.mu.Unlock()
	done(result)
	return nil
}
