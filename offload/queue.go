package offload

import (
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"math/bits"
	"slices"
	"sync"

	"github.com/weft-hpc/weft/internal/fabric"
	"github.com/weft-hpc/weft/offload/internal/card"
)

// Limits of every executor.
const (
	MaxDepth   = card.MaxDepth   // tasks on one side of a queue
	MaxAhead   = card.MaxAhead   // completions beyond the present total that a Wait may ask for
	MaxInline  = card.MaxInline  // bytes in a SendInline
	MaxMessage = card.MaxMessage // bytes in a Send or Receive
)

const defaultDepth = 64

// QueueConfig describes a queue.
type QueueConfig struct {
	// The tasks that each side holds, rounded up to a power of two. Zero means 64.
	SendDepth, ReceiveDepth int

	// A managed side holds its tasks back until an Enable releases them.
	ManagedSends, ManagedReceives bool

	// Master lets the send side take Wait and Enable.
	Master bool
}

// Queue is one end of a reliable connection. It takes receives at once, and other tasks once it is
// connected. When a task fails, so do all the queue's unfinished and later ones.
type Queue struct {
	device *Device
	card   card.Queue
	master bool
	sides  [2]Side

	connected, closed bool
}

// Side is the send or the receive half of a queue. It counts its own completions.
type Side struct {
	queue   *Queue
	which   card.Side
	depth   uint64
	managed bool

	// Guarded by the device's mutex.
	posted, signaled uint64 // tasks in all, and up to the last signalled one
	dirty            bool
	progress         card.Progress
	waits, enables   base

	watchMu  sync.Mutex
	watchers []chan<- struct{}
}

// NewQueue creates a queue.
func (d *Device) NewQueue(config QueueConfig) (*Queue, error) {
	q := &Queue{device: d, master: config.Master}
	settings := card.Config{
		Depth:   [2]int{config.SendDepth, config.ReceiveDepth},
		Managed: [2]bool{config.ManagedSends, config.ManagedReceives},
		Master:  config.Master,
		Notify:  func(side card.Side) { q.sides[side].notify() },
	}
	for side, depth := range settings.Depth {
		if depth < 0 || depth > MaxDepth {
			return nil, invalid("a depth of %d is outside 1 to %d", depth, MaxDepth)
		}
		depth = 1 << bits.Len(uint(cmp.Or(depth, defaultDepth)-1))
		settings.Depth[side] = depth
		q.sides[side] = Side{queue: q, which: card.Side(side), depth: uint64(depth), managed: settings.Managed[side]}
	}
	d.life.RLock()
	defer d.life.RUnlock()
	if d.closed {
		return nil, ErrClosed
	}
	var err error
	if q.card, err = d.card.NewQueue(settings); err != nil {
		return nil, fmt.Errorf("offload: creating a queue: %w", err)
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.queues[q] = struct{}{}
	return q, nil
}

// Address names a queue to its peer, on any host.
type Address [addressBytes]byte

const addressBytes = fabric.AddressSize + 8

// Address returns what the other end passes to Connect.
func (q *Queue) Address() Address {
	at := q.card.Endpoint()
	b := binary.LittleEndian.AppendUint32(at.Port.Append(nil), at.Number)
	return Address(binary.LittleEndian.AppendUint32(b, at.Sequence))
}

// Connect joins the queue to its peer, once. Both ends must connect before either sends. A queue that
// only waits and enables connects to its own address.
func (q *Queue) Connect(to Address) error {
	port, rest, err := fabric.ParseAddress(to[:])
	if err != nil {
		return invalid("%v", err)
	}
	d := q.device
	d.life.RLock()
	defer d.life.RUnlock()
	if q.closed {
		return ErrClosed
	}
	err = q.card.Connect(card.Endpoint{Port: port, Number: binary.LittleEndian.Uint32(rest), Sequence: binary.LittleEndian.Uint32(rest[4:])})
	if err != nil {
		return fmt.Errorf("offload: connecting to %v: %w", port, err)
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	q.connected = true
	return nil
}

// Sends is the side that takes Send, Wait and Enable.
func (q *Queue) Sends() *Side { return &q.sides[card.Sends] }

// Receives is the side that takes Receive.
func (q *Queue) Receives() *Side { return &q.sides[card.Receives] }

// Close cancels the queue's tasks. On return the card has finished with their buffers. Close first
// any master whose unfinished tasks name this queue.
func (q *Queue) Close() error { return q.device.exclusively(q.close) }

func (q *Queue) close() error {
	if q.closed {
		return nil
	}
	q.closed = true
	delete(q.device.queues, q)
	q.Sends().notify()
	q.Receives().notify()
	return q.card.Close()
}

// Poll returns how many completions the side has had without a failure, and then its first failure.
// Every receive gives a completion, and every other task that is signalled.
func (s *Side) Poll() (uint64, error) {
	s.queue.device.mu.Lock()
	defer s.queue.device.mu.Unlock()
	err := s.poll()
	return s.progress.Succeeded, err
}

func (s *Side) poll() error {
	if s.queue.closed {
		return ErrClosed
	}
	s.progress = s.queue.card.Poll(s.which)
	return s.progress.Err
}

// Await parks the goroutine until Poll would give at least count, the side fails, or ctx ends.
func (s *Side) Await(ctx context.Context, count uint64) error {
	wake := make(chan struct{}, 1)
	defer s.unwatch(wake)
	for {
		if reached, err := s.reached(count, wake); reached || err != nil {
			return err
		}
		select {
		case <-wake:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// reached reports whether the side has had count successes, or else why it never will. If neither,
// wake hears of the next completion, unless it is nil.
func (s *Side) reached(count uint64, wake chan<- struct{}) (bool, error) {
	s.queue.device.mu.Lock()
	defer s.queue.device.mu.Unlock()
	if s.progress.Succeeded >= count {
		return true, nil
	}
	err := s.poll()
	if s.progress.Succeeded >= count {
		return true, nil
	}
	if err == nil {
		s.watch(wake)
	}
	return false, err
}

// watch arranges one signal on wake, which has room for it, for a completion after the last poll.
func (s *Side) watch(wake chan<- struct{}) {
	if wake == nil {
		return
	}
	s.watchMu.Lock()
	if !slices.Contains(s.watchers, wake) {
		s.watchers = append(s.watchers, wake)
	}
	s.watchMu.Unlock()
	s.queue.card.Arm(s.which)
}

func (s *Side) unwatch(wake chan<- struct{}) {
	s.watchMu.Lock()
	defer s.watchMu.Unlock()
	s.watchers = slices.DeleteFunc(s.watchers, func(w chan<- struct{}) bool { return w == wake })
}

func (s *Side) notify() {
	s.watchMu.Lock()
	defer s.watchMu.Unlock()
	for _, wake := range s.watchers {
		signal(wake)
	}
	s.watchers = s.watchers[:0]
}

func signal(wake chan<- struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}
