package rc

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"

	"github.com/weft-hpc/weft/internal/fabric"
	"github.com/weft-hpc/weft/internal/transport"
	"github.com/weft-hpc/weft/verbs"
)

const (
	doorReceives = 128
	doorSends    = 32
	doorSlots    = doorReceives + doorSends
	doorSlotSize = 192
	doorBytes    = doorSlots * doorSlotSize
	_            = uint(doorSlotSize - verbs.GRHSize - helloSize)
)

// door sends and receives hellos. Its goroutine answers for a process that is not polling, which is
// how a peer tells one that computes from one that died: datagrams have no acknowledgement.
type door struct {
	job    transport.Job
	port   *fabric.Port
	domain *verbs.ProtectionDomain
	card   card
	key    uint32
	ring   func() // wakes the transport

	channel *verbs.CompletionChannel
	queue   *verbs.CompletionQueue
	pair    *verbs.QueuePair
	slots   *verbs.MemoryRegion // for sends, then for receives
	serving sync.WaitGroup

	mu      sync.Mutex
	sending [doorSends]*verbs.AddressHandle // nil where the slot is free
	arrived map[arrival]hello               // only the latest counts, which bounds it
	broken  error
}

type arrival struct {
	from int
	kind helloKind
}

var errDoorBusy = errors.New("every send slot of the door is in use")

func openDoor(job transport.Job, port *fabric.Port, domain *verbs.ProtectionDomain, ring func()) (*door, error) {
	d := &door{job: job, port: port, domain: domain, key: doorKey(&job.Token), ring: ring}
	var err error
	if d.channel, err = port.Context.NewCompletionChannel(); err != nil {
		return nil, err
	}
	if err = d.allocate(); err != nil {
		return nil, errors.Join(err, d.close())
	}
	d.card = card{port.Address, d.pair.Number(), rand.Uint64()}
	d.serving.Go(d.serve)
	return d, nil
}

func (d *door) allocate() (err error) {
	if d.queue, err = d.port.Context.NewCompletionQueue(doorSlots, d.channel); err != nil {
		return err
	}
	if d.slots, err = d.domain.Allocate(doorBytes, verbs.LocalWrite); err != nil {
		return err
	}
	d.pair, err = d.domain.NewUD(verbs.QueuePairConfig{
		Send: d.queue, Port: d.port.Number, QKey: d.key,
		Capacity: verbs.Capacity{SendDepth: doorSends, ReceiveDepth: doorReceives},
	})
	for slot := doorSends; slot < doorSlots && err == nil; slot++ {
		err = d.listen(slot)
	}
	return err
}

func (d *door) slot(i int) verbs.Buffer { return d.slots.Buffer(i*doorSlotSize, doorSlotSize) }

func (d *door) listen(slot int) error {
	_, err := d.pair.PostReceive(verbs.ReceiveRequest{ID: uint64(slot), Buffer: d.slot(slot)})
	return err
}

// close leaves the door's memory and address handles to the protection domain.
func (d *door) close() error {
	err := d.channel.Close()
	d.serving.Wait()
	return err
}

func (d *door) serve() {
	for {
		err := d.queue.Notify(true)
		d.mu.Lock()
		d.collect()
		news := len(d.arrived) > 0
		d.mu.Unlock()
		if news {
			d.ring()
		}
		if err == nil {
			_, err = d.channel.Wait(context.Background())
		}
		if err != nil {
			d.mu.Lock()
			d.broken = err
			d.mu.Unlock()
			return
		}
	}
}

// take returns the hellos that have arrived. Looking for itself spares a busy transport the wait for
// the goroutine to be scheduled.
func (d *door) take() map[arrival]hello {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.collect()
	arrived := d.arrived
	d.arrived = nil
	return arrived
}

func (d *door) pending() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return len(d.arrived) > 0
}

// collect handles the door's completions, but no more than it has slots: a flood must not hold mu.
func (d *door) collect() {
	var batch [16]verbs.Completion
	for range doorSlots / len(batch) {
		n, err := d.queue.Poll(batch[:])
		for i := range batch[:n] {
			err = errors.Join(err, d.complete(&batch[i]))
		}
		if err != nil && d.broken == nil {
			d.broken = err
		}
		if n < len(batch) {
			return
		}
	}
}

func (d *door) complete(c *verbs.Completion) error {
	slot := int(c.ID)
	if slot < doorSends {
		handle := d.sending[slot]
		d.sending[slot] = nil
		return errors.Join(c.Err(), handle.Close())
	}
	if c.Status != verbs.Success {
		return c.Err()
	}
	datagram := d.slot(slot).Data[verbs.GRHSize:max(c.Length, verbs.GRHSize)]
	if h, err := parseHello(datagram, &d.job.Token, d.card.nonce, d.job.Size); err == nil {
		if d.arrived == nil {
			d.arrived = map[arrival]hello{}
		}
		if key := (arrival{h.from, h.kind}); h.generation >= d.arrived[key].generation {
			d.arrived[key] = h
		}
		if h.repeated {
			_ = d.post(h.card, hello{kind: helloAlive, generation: h.generation}) // the peer asks again
		}
	}
	return d.listen(slot)
}

// send sends one hello, which may be lost.
func (d *door) send(to card, h hello) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	err := d.post(to, h)
	if errors.Is(err, errDoorBusy) {
		d.collect()
		err = d.post(to, h)
	}
	return err
}

func (d *door) post(to card, h hello) error {
	if d.broken != nil {
		return d.broken
	}
	slot := 0
	for d.sending[slot] != nil {
		if slot++; slot == doorSends {
			return errDoorBusy
		}
	}
	handle, err := d.domain.NewAddressHandle(d.port.Route(to.address))
	if err != nil {
		return err
	}
	h.from, h.card = d.job.Self, d.card
	buffer := d.slot(slot)
	buffer.Data = append(buffer.Data[:0], h.seal(&d.job.Token, to.nonce)...)
	_, err = d.pair.PostSend(verbs.SendRequest{
		ID: uint64(slot), Flags: verbs.Signaled | verbs.Solicited, Buffer: buffer,
		To: verbs.Destination{Handle: handle, QueuePair: to.queuePair, QKey: d.key},
	})
	if err != nil {
		return errors.Join(err, handle.Close())
	}
	d.sending[slot] = handle
	return nil
}
