package offload

import (
	"cmp"
	"context"
	"sync"
)

// Exchange sends each listed member its message, by any other network, and returns the message that
// each of them sends this member in the matching call. The two have equal lengths, which may be zero.
// It must return when ctx ends.
type Exchange func(ctx context.Context, messages map[int][]byte) (map[int][]byte, error)

// GroupConfig describes a member of a group. Members must agree on all but Rank and Exchange.
type GroupConfig struct {
	Rank, Size int

	// Exchange carries addresses: when the group starts, and again after a MismatchError.
	Exchange Exchange

	// Depth is the tasks that a connection holds, at most MaxDepth/4. Zero means 64. A list that
	// needs more is posted as room comes back, and so needs the host now and then.
	Depth int

	// Algorithms is as WEFT_ALGORITHM. "bcast": "chain" and "allgather": "ring" force the pipelined
	// algorithms. Any other choice for them forces the binomial tree and Bruck's.
	Algorithms map[string]string
}

// Group runs collectives as task lists among processes that each have a Device. Members take turns in
// the same order, and turns end in that order.
//
// A card cannot compare, so it would forward whatever arrived if members disagreed. Each turn therefore
// runs two lists side by side: its data, and a ballot, which is an allgather of every member's
// arguments. A ballot has the same shape whatever the arguments, so it always ends, and gives every
// member the same verdict. A Barrier is a ballot alone. No turn ends before all members have started it.
type Group struct {
	device  *Device
	config  GroupConfig
	planner planner
	ballot  *plan
	wake    chan struct{}
	cancel  context.CancelCauseFunc

	connected, stopped chan struct{}

	mu            sync.Mutex
	ballots, data *lane   // data is nil while connecting
	turns         []*turn // unfinished
	launched      int     // how many of them are on the lanes
	spare         []*turn
	plans         map[planKey]*plan
	closing       bool
	err           error // why the group has stopped
}

// NewGroup joins a group. It returns at once and connects in the background.
func (d *Device) NewGroup(config GroupConfig) (*Group, error) {
	config.Depth = cmp.Or(config.Depth, defaultDepth)
	switch {
	case config.Rank < 0 || config.Rank >= config.Size:
		return nil, invalid("rank %d is not in a group of %d", config.Rank, config.Size)
	case config.Depth < 0 || config.Depth > MaxDepth/4:
		return nil, invalid("a depth of %d is outside 1 to %d", config.Depth, MaxDepth/4)
	case config.Exchange == nil:
		return nil, invalid("a group needs an Exchange")
	}
	g := &Group{device: d, config: config, wake: make(chan struct{}, 1), plans: map[planKey]*plan{}}
	g.connected, g.stopped = make(chan struct{}), make(chan struct{})
	var err error
	if g.planner, err = newPlanner(config.Rank, config.Size, config.Depth, config.Algorithms); err != nil {
		return nil, err
	}
	if g.ballot, err = g.planner.bruck(blockStarts(nil, config.Size, config.Size*voteBytes)); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancelCause(d.open)
	g.cancel = cancel
	go g.drive(ctx)
	return g, nil
}

// Connected waits until the group has connected to this member's neighbours, or has failed to.
func (g *Group) Connected() error {
	<-g.connected
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.err
}

// Start takes the group's next turn, posts its lists and returns. It fails only if the group has
// stopped or been closed. Otherwise the group's goroutine calls done, once, when the card has finished
// with the buffer. Later turns end only after done returns.
//
// Bad arguments, or a buffer that cannot be registered, refuse the turn and give done a RefusalError.
// A task that fails, with a verbs.Status, stops the group. Members that wait for this one may not
// notice, so tell them to Abort.
func (g *Group) Start(c Collective, done func(error)) error {
	refusal := c.normalize(g.config.Size)
	return g.enqueue(c, refusal, done)
}

// Run is Start, and waits for the result.
func (g *Group) Run(c Collective) error {
	result := make(chan error, 1)
	if err := g.Start(c, func(err error) { result <- err }); err != nil {
		return err
	}
	return <-result
}

func (g *Group) enqueue(c Collective, refusal error, done func(error)) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.closing {
		return ErrClosed
	} else if g.err != nil {
		return g.err
	}
	g.closing = c.Kind == Leave
	var t *turn
	if spare := len(g.spare); spare > 0 {
		t, g.spare = g.spare[spare-1], g.spare[:spare-1]
	} else {
		t = &turn{votes: make([]byte, g.config.Size*voteBytes)}
	}
	t.Collective, t.refusal, t.done = c, refusal, done
	g.turns = append(g.turns, t)
	if err := g.launch(); err != nil {
		g.cancel(err)
	}
	if len(g.turns) == 1 {
		signal(g.wake)
	}
	return nil
}

// Close leaves the group, and returns at once. Turns already started go on. The queues last until
// every member has closed, or started a turn that then fails, or until Abort.
func (g *Group) Close() {
	_ = g.enqueue(Collective{Kind: Leave}, nil, func(error) {}) // fails if closed already
}

// Abort stops the group now, and ends its turns with cause, or ErrClosed if that is nil.
func (g *Group) Abort(cause error) { g.cancel(cmp.Or(cause, ErrClosed)) }

// Stopped waits until the group has ended all its turns and released all that it held, and returns why
// it stopped: ErrClosed after an orderly Close.
func (g *Group) Stopped() error {
	<-g.stopped
	return g.err
}

// stop releases everything, and only then ends the unfinished turns.
func (g *Group) stop(cause error) {
	g.mu.Lock()
	for _, l := range []*lane{g.data, g.ballots} {
		if l != nil {
			_ = l.close() // cause matters more
		}
	}
	turns := g.turns
	g.err, g.turns, g.data, g.ballots, g.spare, g.plans = cause, nil, nil, nil, nil, nil
	g.mu.Unlock()
	for _, t := range turns {
		_, _ = t.ballot.drop(), t.data.drop()
	}
	for _, t := range turns {
		t.done(cause)
	}
	g.cancel(cause)
	close(g.stopped)
}
