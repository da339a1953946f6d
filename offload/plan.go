package offload

import (
	"fmt"
	"slices"
	"sort"

	"github.com/weft-hpc/weft/internal/sched"
)

// protocol is how a message travels. Both ends choose it from the lengths alone.
type protocol uint8

const (
	// eager messages land in pre-posted slots, under credits. The card forwards them from there, and
	// the host copies them home when the list has ended.
	eager protocol = iota
	// zeroCopy messages land in place, once the receiver has said that it is ready.
	zeroCopy
)

const (
	slotBytes    = 4096
	slotCount    = 16
	slotsPerList = 4 // of one channel; further small messages go zero-copy
	slotsPerGift = 4 // freed for each credit message
	messageBytes = 1 << 20
)

// A list never needs a credit that only its own end could bring.
var _ = [slotCount - slotsPerList - slotsPerGift + 1]struct{}{}

// span is a range of a collective's buffer.
type span struct{ offset, length int }

func (s span) end() int            { return s.offset + s.length }
func (s span) of(b []byte) []byte  { return b[s.offset:s.end()] }
func (s span) holds(sub span) bool { return s.offset <= sub.offset && sub.end() <= s.end() }

// plan is a schedule reduced to what a card can do. It is tied to no queue and no memory.
type plan struct {
	arrivals []arrival // in the order of their receives
	script   []action  // for the master
}

// arrival is a message to be received.
type arrival struct {
	span
	peer     int
	protocol protocol
	placed   bool // the card leaves it at its span, not only in a slot

	closesBatch bool // a ready message follows its receive
}

// action is one step of the master.
type action struct {
	verb     verb
	arrival  int // the subject of await and place; for send, whose slot has the data, or -1
	span     span
	peer     int
	protocol protocol

	opensBatch bool // a send that waits for the next ready message
}

type verb uint8

const (
	send  verb = iota
	await      // an arrival
	place      // copy an eager arrival from its slot to its span, by sending it to ourselves
)

// mapping relates a schedule's ranks and buffers to a group's members and one buffer.
type mapping struct {
	member func(rank int) int
	locate func(sched.Ref) span
}

// compile turns a schedule into a plan.
//
// All of a list's receives are posted at its start, so that no sender waits for more than the
// receiver's call, and one master can take the sends in turn without deadlock. That needs a schedule
// which writes each byte at most once, and only before it is read. It may neither copy nor combine.
//
// One ready message covers batch zero-copy messages, which an inlet must have room for.
func compile(schedule *sched.Schedule, m mapping, batch int) (*plan, error) {
	c := compiler{batch: batch, to: map[int]*[2]int{}, from: map[int]*[2]int{}}
	for _, round := range schedule.Rounds {
		first := len(c.arrivals)
		for _, step := range round {
			var err error
			switch step.Action {
			case sched.Send:
				for _, s := range messages(m.locate(step.From)) {
					c.send(m.member(step.Peer), s)
				}
			case sched.Recv:
				for _, s := range messages(m.locate(step.To)) {
					if err = c.receive(m.member(step.Peer), s); err != nil {
						break
					}
				}
			default:
				err = fmt.Errorf("offload: a card can only send and receive, but the schedule has action %d", step.Action)
			}
			if err != nil {
				return nil, err
			}
		}
		for i := first; i < len(c.arrivals); i++ {
			c.script = append(c.script, action{verb: await, arrival: i})
		}
	}
	for i := range slices.Backward(c.arrivals) { // each peer's last batch may be short
		if a := &c.arrivals[i]; a.protocol == zeroCopy && c.from[a.peer] != nil {
			a.closesBatch, c.from[a.peer] = true, nil
		}
	}
	return &c.plan, nil
}

// messages cuts a transfer. An empty one is still a message.
func messages(s span) []span {
	var pieces []span
	for ; s.length > messageBytes; s = (span{s.offset + messageBytes, s.length - messageBytes}) {
		pieces = append(pieces, span{s.offset, messageBytes})
	}
	return append(pieces, s)
}

type compiler struct {
	plan
	batch    int
	to, from map[int]*[2]int // messages so far, by peer and protocol
	used     []use           // disjoint and in order
}

// use is a span that has been written by an arrival, or else (-1) read as it was at the start.
type use struct {
	span
	arrival int
}

// choose picks the protocol of the next message to or from peer, and counts the earlier ones under it.
func choose(counts map[int]*[2]int, peer int, s span) (p protocol, earlier int) {
	if counts[peer] == nil {
		counts[peer] = new([2]int)
	}
	if s.length > slotBytes || counts[peer][eager] == slotsPerList {
		p = zeroCopy
	}
	counts[peer][p]++
	return p, counts[peer][p] - 1
}

// overlapping returns the range of c.used that meets s, which is not empty.
func (c *compiler) overlapping(s span) (lo, hi int) {
	lo = sort.Search(len(c.used), func(i int) bool { return c.used[i].end() > s.offset })
	hi = sort.Search(len(c.used), func(i int) bool { return c.used[i].offset >= s.end() })
	return lo, hi
}

func (c *compiler) receive(peer int, s span) error {
	if s.length > 0 {
		lo, hi := c.overlapping(s)
		if lo < hi {
			return fmt.Errorf("offload: the schedule receives into bytes %d to %d, which it has already used", s.offset, s.end())
		}
		c.used = slices.Insert(c.used, lo, use{s, len(c.arrivals)})
	}
	p, earlier := choose(c.from, peer, s)
	c.arrivals = append(c.arrivals, arrival{
		span: s, peer: peer, protocol: p, placed: p == zeroCopy,
		closesBatch: p == zeroCopy && (earlier+1)%c.batch == 0,
	})
	return nil
}

func (c *compiler) send(peer int, s span) {
	source := -1
	if s.length > 0 {
		source = c.gather(s)
	}
	p, earlier := choose(c.to, peer, s)
	c.script = append(c.script, action{
		verb: send, arrival: source, span: s, peer: peer, protocol: p,
		opensBatch: p == zeroCopy && earlier%c.batch == 0,
	})
}

// gather makes s readable in one piece: from the slot of the arrival that it returns, or else (-1)
// from its own place.
func (c *compiler) gather(s span) int {
	lo, hi := c.overlapping(s)
	if lo < hi {
		if u := c.used[lo]; u.holds(s) && u.arrival >= 0 && !c.arrivals[u.arrival].placed {
			return u.arrival
		}
	}
	for _, u := range c.used[lo:hi] {
		if u.arrival >= 0 && !c.arrivals[u.arrival].placed {
			c.arrivals[u.arrival].placed = true
			c.script = append(c.script, action{verb: place, arrival: u.arrival})
		}
	}
	// Everything that s meets is now in place, and so can be merged with it.
	if lo < hi {
		start, end := min(s.offset, c.used[lo].offset), max(s.end(), c.used[hi-1].end())
		s = span{start, end - start}
	}
	c.used = slices.Replace(c.used, lo, hi, use{s, -1})
	return -1
}
