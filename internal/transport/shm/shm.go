// Package shm carries messages between the processes of one host, through their shared memory.
//
// A small message is one cache line, with no system call. A longer one is cut into fragments that
// the receiver copies out of a ring while the sender copies the next ones in. The package also
// tells a process whether its neighbours are awake, and wakes them.
package shm

import (
	"time"

	"github.com/weft-hpc/weft/internal/host"
	"github.com/weft-hpc/weft/internal/mem"
	"github.com/weft-hpc/weft/internal/transport"
)

// Transport is a transport.Transport for the members of a host.Group, itself included.
type Transport struct {
	group      *host.Group
	sink       transport.Sink
	memberOf   []int32 // by process; -1 on other hosts
	neighbours []neighbour
	mappings   [][]byte
	home       *home
	inbox      []receiver
	sharing    bool // senders share lanes

	armed    uint32 // what home.listening was set to
	paused   bool
	peeked   *receiver
	refusals []*neighbour // may have refused a Send
	suspects []*neighbour // may need a Nudge
	pace

	holder host.Holder // of the homes, since Wake may come at any time
}

// neighbour is what this process knows of another's home.
type neighbour struct {
	host.Member
	home *home
	lane *lane // ours

	dropped   bool
	refusal   refusal
	refusedAt uint64 // lane.consumed at that time
	listed    bool   // in refusals
	suspect   bool   // in suspects
	withheld  bool   // it has messages for us that did not fit
	expected  uint32 // the position up to which it should consume our lane
}

var _ transport.Transport = (*Transport)(nil)

// Open maps the homes of a group, in a job of the given number of processes.
func Open(group *host.Group, processes int, sink transport.Sink) (*Transport, error) {
	t := &Transport{
		group:      group,
		sink:       sink,
		memberOf:   make([]int32, processes),
		neighbours: make([]neighbour, len(group.Members)),
		inbox:      make([]receiver, min(len(group.Members), maxLanes)),
		sharing:    len(group.Members) > maxLanes,
	}
	for i := range t.memberOf {
		t.memberOf[i] = -1
	}
	for i, member := range group.Members {
		mapping, err := group.Heap.Map(group.Heap.Home(i), homeSize)
		if err != nil {
			_ = t.Close()
			return nil, err
		}
		t.mappings = append(t.mappings, mapping)
		group.Heap.Hold(mapping, &t.holder)
		t.memberOf[member.Process] = int32(i)
		h := mem.At[home](mapping, 0)
		t.neighbours[i] = neighbour{Member: member, home: h, lane: &h.lanes[group.Index%maxLanes]}
	}
	t.home = t.neighbours[group.Index].home
	for i := range t.inbox {
		t.inbox[i] = receiver{index: i, lane: &t.home.lanes[i]}
	}
	return t, nil
}

// Member returns a process's index in the group, or -1 if it is on another host.
func (t *Transport) Member(process int) int { return int(t.memberOf[process]) }

func (t *Transport) neighbour(process int) *neighbour { return &t.neighbours[t.memberOf[process]] }

// Traits implements transport.Transport.
func (t *Transport) Traits() transport.Traits {
	return transport.Traits{Name: "shm", EagerLimit: ringSize - pageSize, Datagram: true}
}

// Flush does nothing: Send holds nothing back.
func (t *Transport) Flush() {}

// Arm has the next sender ring the Bell.
func (t *Transport) Arm() (within time.Duration, ready bool) { return t.arm(waiter) }

// Descriptor returns the Bell, which the caller silences after it has slept.
func (t *Transport) Descriptor() int { return t.neighbours[t.group.Index].Bell }

// Drained is always true: what was sent is already in the receiver's memory.
func (t *Transport) Drained() bool { return true }

// Drop discards further messages for a peer.
func (t *Transport) Drop(peer int) { t.neighbour(peer).dropped = true }

// Stats implements transport.Transport.
func (t *Transport) Stats() transport.Stats { return transport.Stats{} }

// Close unmaps the homes.
func (t *Transport) Close() error {
	for _, mapping := range t.mappings {
		t.group.Heap.Unmap(mapping)
	}
	t.mappings = nil
	return nil
}
