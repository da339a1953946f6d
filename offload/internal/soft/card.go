// Package soft executes task lists on the RC queue pairs of any verbs device.
//
// It does in a goroutine what a CORE-Direct card does in silicon, and nothing more: it holds managed
// work back, counts completions, and interprets Wait and Enable. It never touches a payload, except
// to capture an inline one. The goroutine sleeps on the device's completion events.
package soft

import (
	"context"
	"errors"
	"sync"

	"github.com/weft-hpc/weft/internal/fabric"
	"github.com/weft-hpc/weft/offload/internal/card"
	"github.com/weft-hpc/weft/verbs"
)

// Card is the software executor.
type Card struct {
	port    *fabric.Port
	events  *verbs.CompletionChannel
	stopped chan struct{}

	mu       sync.Mutex
	queues   map[*verbs.CompletionQueue]*queue
	runnable []*queue
	polled   [32]verbs.Completion
}

// New starts an executor on port, which it owns even if it fails.
func New(port *fabric.Port) (*Card, error) {
	events, err := port.Context.NewCompletionChannel()
	if err != nil {
		return nil, errors.Join(err, port.Close())
	}
	c := &Card{port: port, events: events, stopped: make(chan struct{}), queues: map[*verbs.CompletionQueue]*queue{}}
	go c.serve()
	return c, nil
}

// Register implements card.Card.
func (c *Card) Register(data []byte, writable bool) (card.Region, error) {
	return card.Register(c.port.PD, data, writable)
}

// Close implements card.Card.
func (c *Card) Close() error {
	err := c.events.Close()
	<-c.stopped
	return errors.Join(err, c.port.Close())
}

// serve reacts to completions until the channel closes or the device fails.
func (c *Card) serve() {
	defer close(c.stopped)
	for {
		cq, err := c.events.Wait(context.Background())
		c.mu.Lock()
		if err != nil {
			for _, q := range c.queues {
				q.fail(err)
			}
		} else if q := c.queues[cq]; q != nil {
			q.collect()
		}
		c.run()
		c.mu.Unlock()
		if err != nil {
			return
		}
	}
}

// wake gives q a turn in the next run.
func (c *Card) wake(q *queue) {
	if !q.runnable {
		q.runnable = true
		c.runnable = append(c.runnable, q)
	}
}

// run advances queues until none can move without a completion.
func (c *Card) run() {
	for i := 0; i < len(c.runnable); i++ { // advancing appends
		q := c.runnable[i]
		c.runnable[i], q.runnable = nil, false
		if !q.closed {
			q.advance()
		}
	}
	c.runnable = c.runnable[:0]
}
