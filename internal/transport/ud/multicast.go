package ud

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/weft-hpc/weft/internal/fabric"
	"github.com/weft-hpc/weft/internal/transport"
	"github.com/weft-hpc/weft/verbs"
)

// A multicast datagram starts with the wire version, a mark where a packet has its flags, and a tag
// that both names the group and proves the token.
const (
	multicastMark = 0x80
	labelSize     = 2 + 8
)

type label [labelSize]byte

func isMulticast(datagram []byte) bool {
	return len(datagram) >= labelSize && datagram[1] == multicastMark
}

// groups are a queue pair's multicast memberships.
type groups struct {
	queue   *queue
	port    *fabric.Port
	token   [32]byte
	joined  map[label]*group
	outlets map[netip.Addr]*outlet
}

// outlet is an attachment to a multicast address. Groups whose addresses collide share it.
type outlet struct {
	address netip.Addr
	handle  *verbs.AddressHandle
	socket  int
	groups  int
}

type group struct {
	all     *groups
	outlet  *outlet // nil after Leave
	label   label
	deliver func([]byte)
}

func newGroups(q *queue, port *fabric.Port, token [32]byte) groups {
	return groups{queue: q, port: port, token: token, joined: map[label]*group{}, outlets: map[netip.Addr]*outlet{}}
}

// name returns a group's label, and its address in the organisation-local scope of local's family.
func name(token [32]byte, id uint64, local netip.Addr) (label, netip.Addr) {
	secret := derive(token, "group", id)
	l := label{transport.WireVersion, multicastMark}
	bits := secret[copy(l[2:], secret):]
	if local.Is4() {
		return l, netip.AddrFrom4([4]byte{239, 192 | bits[0]&3, bits[1], bits[2]})
	}
	address := [16]byte{0xff, 0x18}
	binary.BigEndian.PutUint32(address[12:], 1<<31|binary.BigEndian.Uint32(bits))
	return l, netip.AddrFrom16(address)
}

func (gs *groups) join(id uint64, deliver func([]byte)) (transport.Group, error) {
	l, address := name(gs.token, id, verbs.GID(gs.port.Address.GID).Addr())
	if gs.joined[l] != nil {
		return nil, fmt.Errorf("multicast group %#x has been joined already", id)
	}
	if gs.outlets[address] == nil {
		o, err := gs.attach(address)
		if err != nil {
			return nil, fmt.Errorf("%w on %s: %w", transport.ErrNoMulticast, gs.port.Name, err)
		}
		gs.outlets[address] = o
	}
	g := &group{all: gs, outlet: gs.outlets[address], label: l, deliver: deliver}
	g.outlet.groups++
	gs.joined[l] = g
	return g, nil
}

func (gs *groups) attach(address netip.Addr) (*outlet, error) {
	port := gs.port
	switch {
	case port.Link != fabric.RoCE:
		return nil, errors.New("on InfiniBand a join goes through the subnet administrator, which Weft does not talk to")
	case len(gs.outlets) >= port.Limits.MaxMulticastGroups:
		return nil, fmt.Errorf("the device takes %d groups", port.Limits.MaxMulticastGroups)
	}
	socket, err := subscribe(port, address)
	if err != nil {
		return nil, err
	}
	handle, err := port.PD.NewAddressHandle(port.Route(fabric.Address{GID: address.As16()}))
	if err != nil {
		return nil, errors.Join(err, unix.Close(socket))
	}
	if err := gs.queue.pair.Attach(address.As16(), 0); err != nil {
		return nil, errors.Join(err, handle.Close(), unix.Close(socket))
	}
	return &outlet{address: address, handle: handle, socket: socket}, nil
}

// subscribe has the kernel join an IP group on the port's interface, and tell the switches, for as
// long as the returned socket is open. The socket is bound to no port and receives nothing.
func subscribe(port *fabric.Port, address netip.Addr) (int, error) {
	table, err := port.Context.GIDs(port.Number)
	if err != nil {
		return 0, err
	}
	i := slices.IndexFunc(table, func(e verbs.GIDEntry) bool { return e.Index == port.GIDIndex && e.Interface != 0 })
	if i < 0 {
		return 0, fmt.Errorf("GID %d has no network interface", port.GIDIndex)
	}
	family := unix.AF_INET6
	if address.Is4() {
		family = unix.AF_INET
	}
	socket, err := unix.Socket(family, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return 0, fmt.Errorf("a socket to join %v: %w", address, err)
	}
	if address.Is4() {
		request := unix.IPMreqn{Multiaddr: address.As4(), Ifindex: int32(table[i].Interface)}
		err = unix.SetsockoptIPMreqn(socket, unix.IPPROTO_IP, unix.IP_ADD_MEMBERSHIP, &request)
	} else {
		request := unix.IPv6Mreq{Multiaddr: address.As16(), Interface: uint32(table[i].Interface)}
		err = unix.SetsockoptIPv6Mreq(socket, unix.IPPROTO_IPV6, unix.IPV6_JOIN_GROUP, &request)
	}
	if err != nil {
		return 0, errors.Join(fmt.Errorf("joining %v: %w", address, err), unix.Close(socket))
	}
	return socket, nil
}

// receive delivers a multicast datagram, and reports whether it was for a group of ours.
func (gs *groups) receive(datagram []byte) bool {
	g := gs.joined[label(datagram)]
	if g != nil {
		g.deliver(datagram[labelSize:])
	}
	return g != nil
}

func (gs *groups) leaveAll() {
	for _, g := range gs.joined {
		g.Leave()
	}
}

func (g *group) Limit() int { return g.all.queue.size.mtu - labelSize }

func (g *group) Send(head, body []byte) {
	if g.outlet != nil && len(head)+len(body) <= g.Limit() {
		g.all.queue.send(g.outlet.handle, verbs.MulticastQueuePair, g.label[:], head, body)
	}
}

func (g *group) Leave() {
	gs, o := g.all, g.outlet
	if o == nil {
		return
	}
	g.outlet = nil
	delete(gs.joined, g.label)
	if o.groups--; o.groups > 0 {
		return
	}
	delete(gs.outlets, o.address)
	// Failing to detach costs only datagrams that nobody wants, until the queue pair is closed.
	_ = gs.queue.pair.Detach(o.address.As16(), 0)
	_ = unix.Close(o.socket)
	gs.queue.retire(o.handle)
}
