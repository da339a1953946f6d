package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/weft-hpc/weft/verbs"
)

const (
	qkey     = 0x11111111       // as in ibv_ud_pingpong
	patience = 30 * time.Second // for each message: a datagram may be lost, and a peer may leave
)

// player is one side's verbs objects. Closing the device frees them all.
type player struct {
	options
	self    address
	domain  *verbs.ProtectionDomain
	queue   *verbs.CompletionQueue
	pair    *verbs.QueuePair
	memory  *verbs.MemoryRegion // holds out, room for a routing header, and in
	out, in []byte
	to      verbs.Destination

	done   [1]verbs.Completion
	unseen [2]int // completions, by request ID
}

const (
	sendID = iota
	receiveID
)

func newPlayer(device *verbs.Context, o options) (*player, error) {
	p := &player{options: o}
	if err := p.locate(device); err != nil {
		return nil, err
	}
	channel, err := device.NewCompletionChannel()
	if err != nil {
		return nil, err
	}
	if p.queue, err = device.NewCompletionQueue(4, channel); err != nil {
		return nil, err
	}
	if p.domain, err = device.NewProtectionDomain(); err != nil {
		return nil, err
	}
	if p.memory, err = p.domain.Allocate(2*o.size+verbs.GRHSize, verbs.LocalWrite); err != nil {
		return nil, err
	}
	p.out, p.in = p.memory.Bytes()[:o.size], p.memory.Bytes()[o.size+verbs.GRHSize:]

	create := p.domain.NewRC
	if o.datagrams {
		create = p.domain.NewUD
	}
	p.pair, err = create(verbs.QueuePairConfig{
		Send: p.queue, Port: o.port, QKey: qkey, Capacity: verbs.Capacity{SendDepth: 1, ReceiveDepth: 1},
	})
	if err != nil {
		return nil, err
	}
	p.self.queuePair, p.self.psn = p.pair.Number(), rand.Uint32N(1<<24)
	return p, p.expect()
}

// locate finds the port's LID and GID.
func (p *player) locate(device *verbs.Context) error {
	port, err := device.Port(p.port)
	if p.self.lid = port.LID; err != nil || p.gid < 0 && !port.NeedsGID {
		return err
	}
	gids, err := device.GIDs(p.port)
	for _, entry := range gids {
		routable := entry.Type != verbs.GIDRoCEv1 && (!port.Ethernet || entry.GID.Addr().IsGlobalUnicast())
		if entry.Index == p.gid || p.gid < 0 && routable {
			p.gid, p.self.gid = entry.Index, entry.GID
			return nil
		}
	}
	return errors.Join(fmt.Errorf("choose a GID with -g: the port has %v", gids), err)
}

func (p *player) connect(peer address) (err error) {
	route := verbs.Address{Port: p.port, LID: peer.lid, GID: peer.gid, SourceGID: max(p.gid, 0)}
	if p.datagrams {
		p.to = verbs.Destination{QueuePair: peer.queuePair, QKey: qkey}
		p.to.Handle, err = p.domain.NewAddressHandle(route)
		return err
	}
	return p.pair.Connect(verbs.Connection{
		Address: route, QueuePair: peer.queuePair, SendPSN: p.self.psn, ReceivePSN: peer.psn, MTU: p.mtu,
	})
}

// inbox is where a message lands: a datagram brings its routing header in front.
func (p *player) inbox() verbs.Buffer {
	if p.datagrams {
		return p.memory.Buffer(p.size, verbs.GRHSize+p.size)
	}
	return verbs.Buffer{Data: p.in, Region: p.memory}
}

func (p *player) expect() error {
	_, err := p.pair.PostReceive(verbs.ReceiveRequest{ID: receiveID, Buffer: p.inbox()})
	return err
}

func (p *player) send(ctx context.Context) error {
	_, err := p.pair.PostSend(verbs.SendRequest{ID: sendID, Flags: verbs.Signaled, Buffer: p.memory.Buffer(0, p.size), To: p.to})
	if err != nil {
		return err
	}
	return p.await(ctx, sendID)
}

// receive leaves the message in p.in, where it is safe until our next send provokes another.
func (p *player) receive(ctx context.Context) error {
	if err := p.await(ctx, receiveID); err != nil {
		return err
	}
	return p.expect()
}

func (p *player) await(ctx context.Context, id int) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for p.unseen[id] == 0 {
		if _, err := p.queue.Wait(ctx, p.done[:]); err != nil {
			return fmt.Errorf("waiting for the peer: %w", err)
		}
		done := &p.done[0]
		if err := done.Err(); err != nil {
			return err
		}
		if done.ID == receiveID && int(done.Length) != len(p.inbox().Data) {
			return errors.New("the peer's messages are shorter: give both sides the same -s")
		}
		p.unseen[done.ID]++
	}
	p.unseen[id]--
	return nil
}
