package offload

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
)

// lane is a master with connections to a member's neighbours. It runs lists in order. Every connection
// carries data one way only, so the failure of a message harms none that came before it.
type lane struct {
	holdings
	depth int
	wake  chan<- struct{}

	master  *Queue
	loop    outlet // to ourselves, for copying
	outlets map[int]*[2]outlet
	inlets  map[int]*[2]inlet // both by peer and protocol

	script     backlog // the master's tasks, with the sends that they enable
	backlogs   []*backlog
	unsignaled int    // of the master's latest tasks
	signals    uint64 // the master's completions, once the script has run
	staging    []*Region
}

// outlet is the sending end of a connection. Its receives are grants: credits or ready messages.
type outlet struct {
	queue  *Queue
	sent   uint64
	grants uint64 // that the script has waited for
}

// inlet is the receiving end of a connection. Its backlog is apart from the script, so that making
// room for messages never waits for the master.
type inlet struct {
	queue    *Queue
	backlog  backlog
	expected uint64  // messages, over all lists so far
	slots    *Region // for eager ones
	freed    uint64
}

func (in *inlet) slot(message uint64) []byte {
	return in.slots.data[message%slotCount*slotBytes:][:slotBytes]
}

// backlog holds tasks for which their queues have no room yet. Room for a task depends only on the
// tasks before it, so a backlog delays a list and cannot deadlock it.
type backlog struct {
	tasks  []Task
	posted int
}

func (b *backlog) add(tasks ...Task) { b.tasks = append(b.tasks, tasks...) }

// grantsAhead is how many receives an outlet keeps posted beyond the grants that it has waited for.
// Its peer cannot be further ahead than that.
func (l *lane) grantsAhead() int { return max(l.depth, slotCount/slotsPerGift) }

// newLane makes the queues of member rank in a group of size. The caller closes the lane even if it
// has an err.
func newLane(d *Device, rank, size, depth int, wake chan<- struct{}) *lane {
	l := &lane{holdings: holdings{device: d}, depth: depth, wake: wake, outlets: map[int]*[2]outlet{}, inlets: map[int]*[2]inlet{}}
	l.backlogs = append(l.backlogs, &l.script)
	for distance := 1; distance < size; distance *= 2 {
		outlets, inlets := new([2]outlet), new([2]inlet)
		l.outlets[(rank+distance)%size], l.inlets[(rank+size-distance)%size] = outlets, inlets
		for p, receives := range [...]int{eager: slotCount, zeroCopy: depth} {
			outlets[p].queue = l.queue(QueueConfig{ManagedSends: true, SendDepth: depth, ReceiveDepth: 2 * l.grantsAhead()})
			for range l.grantsAhead() {
				l.script.add(Receive(outlets[p].queue, nil, nil))
			}
			inlets[p].queue = l.queue(QueueConfig{SendDepth: depth, ReceiveDepth: receives})
			l.backlogs = append(l.backlogs, &inlets[p].backlog)
		}
		in := &inlets[eager]
		if in.slots = l.register(make([]byte, slotCount*slotBytes)); l.err == nil {
			for message := range uint64(slotCount) {
				in.backlog.add(Receive(in.queue, in.slots, in.slot(message)))
			}
		}
	}
	l.loop.queue = l.loopback(QueueConfig{ManagedSends: true, SendDepth: depth, ReceiveDepth: depth})
	l.master = l.loopback(QueueConfig{Master: true, SendDepth: 4 * depth, ReceiveDepth: 1})
	if l.err == nil {
		l.err = l.feed()
	}
	return l
}

// feed posts what there is room for, and arranges a wake for when there is more.
func (l *lane) feed() error {
	for _, b := range slices.Backward(l.backlogs) {
		if b.posted == len(b.tasks) {
			continue
		}
		n, err := l.device.offer(b.tasks[b.posted:], l.wake)
		if err != nil {
			return err
		}
		if b.posted += n; 2*b.posted >= len(b.tasks) {
			b.tasks, b.posted = slices.Delete(b.tasks, 0, b.posted), 0
		}
	}
	return nil
}

// ends lists the lane's queues that face peer. With outletsFirst at one end only, the lists pair up.
func (l *lane) ends(peer int, outletsFirst bool) []*Queue {
	var out, in []*Queue
	if o := l.outlets[peer]; o != nil {
		out = []*Queue{o[eager].queue, o[zeroCopy].queue}
	}
	if i := l.inlets[peer]; i != nil {
		in = []*Queue{i[eager].queue, i[zeroCopy].queue}
	}
	if outletsFirst {
		return append(out, in...)
	}
	return append(in, out...)
}

// connect joins lanes to those of member rank's neighbours. It calls heard once each of them has
// reached the same call. A member that cannot connect still does both exchanges, so none waits for it.
func connect(ctx context.Context, exchange Exchange, rank int, heard func() error, lanes ...*lane) error {
	var failure error
	ends, messages := map[int][]*Queue{}, map[int][]byte{}
	for _, l := range lanes {
		failure = cmp.Or(failure, l.err)
		peers := slices.AppendSeq(slices.Collect(maps.Keys(l.outlets)), maps.Keys(l.inlets))
		slices.Sort(peers)
		for _, peer := range slices.Compact(peers) {
			for _, q := range l.ends(peer, rank < peer) {
				var address Address
				if l.err == nil {
					address = q.Address()
				}
				ends[peer], messages[peer] = append(ends[peer], q), append(messages[peer], address[:]...)
			}
		}
	}
	replies, err := exchange(ctx, messages)
	if err != nil {
		return err
	}
	failure = cmp.Or(failure, heard())
	for peer, queues := range ends {
		if messages[peer] = nil; failure == nil {
			failure = connectTo(peer, queues, replies[peer])
		}
	}
	_, err = exchange(ctx, messages) // nobody sends before the other end has connected
	return cmp.Or(failure, err)
}

// ErrNeighbour means that a group could not connect because another member had no queues to offer.
var ErrNeighbour = errors.New("offload: a neighbour could not make its queues")

func connectTo(peer int, queues []*Queue, addresses []byte) error {
	if len(addresses) != len(queues)*addressBytes {
		return invalid("member %d sent %d bytes for %d addresses: do all agree on the group's size?", peer, len(addresses), len(queues))
	}
	for i, q := range queues {
		address := Address(addresses[i*addressBytes:])
		if address == (Address{}) {
			return fmt.Errorf("%w: member %d", ErrNeighbour, peer)
		}
		if err := q.Connect(address); err != nil {
			return err
		}
	}
	return nil
}
