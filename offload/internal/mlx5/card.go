// Package mlx5 executes task lists on a ConnectX card, through DEVX. It creates every queue with
// raw firmware commands, because libibverbs refuses the cross-channel flags, and all on one UAR,
// because queues that act on each other must share one.
//
// It has run against a model of the card only, never on hardware.
package mlx5

import (
	"errors"
	"fmt"
	"math/bits"
	"sync"

	"github.com/weft-hpc/weft/offload/internal/card"
	"github.com/weft-hpc/weft/offload/internal/devx"
)

// Card is the mlx5 executor.
type Card struct {
	device      devx.Device
	pd, eq, uar uint32
	maxDepth    int
	logMessage  uint32
	timestamp   uint32
	stopped     chan struct{}

	mu     sync.Mutex // guards the rest, and the arming of completion queues
	cqs    map[uint64]*completionQueue
	cookie uint64
}

// New starts an executor on device, which it owns even if it fails.
func New(device devx.Device) (*Card, error) {
	c := &Card{device: device, stopped: make(chan struct{}), cqs: map[uint64]*completionQueue{}}
	c.pd, c.eq, c.uar = device.Handles()
	if err := c.readCapabilities(); err != nil {
		return nil, errors.Join(err, device.Close())
	}
	go c.serve()
	return c, nil
}

func (c *Card) readCapabilities() error {
	general, err := c.query(currentGeneral)
	switch {
	case err != nil:
		return err
	case general.get(capCrossChannel) == 0:
		return errors.New("the card's firmware does not offer cross-channel operations (capability cd)")
	case general.get(capIgnoreOverrun) == 0:
		return errors.New("the card's firmware cannot ignore completion overruns (capability cq_oi)")
	}
	c.maxDepth = 1 << general.get(capLogMaxQPSize)
	c.logMessage = general.get(capLogMaxMessage)

	// A card with a real-time clock may refuse the free-running format, which is zero. One without
	// RoCE may refuse the question.
	if roce, err := c.query(currentRoCE); err == nil && roce.get(capTimestamp) != 0 {
		c.timestamp = timestampDefault
	}
	return nil
}

func (c *Card) query(modifier uint32) (command, error) {
	in, out := queryCapabilities.input(), make(command, capabilitiesBytes)
	in.set(commandModifier, modifier)
	return out, queryCapabilities.explain(c.device.Command(in, out), out)
}

// create runs a command that makes an object, and returns the object's number too.
func (c *Card) create(op opcode, in command) (devx.Object, uint32, error) {
	out := make(command, replyBytes)
	object, err := c.device.Create(in, out)
	return object, out.get(objectNumber), op.explain(err, out)
}

// explain adds the firmware's reasons to a command's error.
func (o opcode) explain(err error, out command) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s failed with status %#x, syndrome %#x: %w", o.name, out.get(replyStatus), out.get(replySyndrome), err)
}

// Register implements card.Card.
func (c *Card) Register(data []byte, writable bool) (card.Region, error) {
	return c.device.Register(data, writable)
}

// Close implements card.Card.
func (c *Card) Close() error {
	err := c.device.Close()
	<-c.stopped
	return err
}

// serve passes completion events on until the device closes or fails.
func (c *Card) serve() {
	defer close(c.stopped)
	for {
		cookie, err := c.device.NextEvent()
		c.mu.Lock()
		if err != nil {
			for _, cq := range c.cqs {
				cq.lost.Store(&err)
				cq.notify()
			}
		} else if cq := c.cqs[cookie]; cq != nil {
			cq.events++
			cq.armed = false
			cq.notify()
		}
		c.mu.Unlock()
		if err != nil {
			return
		}
	}
}

func log2(n int) uint32 { return uint32(bits.Len(uint(n)) - 1) }
