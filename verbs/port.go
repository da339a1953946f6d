package verbs

import (
	"net/netip"
	"syscall"
	"unsafe"
)

// PortAttributes are the state and limits of a port.
type PortAttributes struct {
	State      PortState
	Ethernet   bool   // RoCE, not InfiniBand
	NeedsGID   bool   // every Address used on this port must have a GID
	LID        uint16 // zero on Ethernet
	MTU        int    // active, in bytes: the longest datagram
	MaxMTU     int
	MaxMessage int // the longest send, read or write
	GIDSlots   int // the length of the GID table, which may have holes
	Partitions int // the length of the partition key table
}

// PortState is the logical state of a port. Only an active one carries traffic.
type PortState int

// The states of a port.
const (
	PortDown PortState = iota + 1
	PortInitializing
	PortArmed
	PortActive
	PortActiveDeferred
)

func (s PortState) String() string {
	return named(s, []string{PortDown: "down", "initializing", "armed", "active", "active, deferred"})
}

// Port queries a port. Ports are numbered from 1.
func (c *Context) Port(number int) (PortAttributes, error) {
	if err := c.checkPort(number); err != nil {
		return PortAttributes{}, err
	}
	var a cPortAttr
	err := c.with(func() error {
		return verb("ibv_query_port").do(c.address(), uintptr(number), uintptr(unsafe.Pointer(&a)))
	})
	if err != nil {
		return PortAttributes{}, err
	}
	return PortAttributes{
		State: PortState(a.state), Ethernet: a.linkLayer == linkEthernet,
		NeedsGID: a.linkLayer == linkEthernet || a.flags&portNeedsGRH != 0,
		LID:      a.lid, MTU: 128 << a.activeMTU, MaxMTU: 128 << a.maxMTU, MaxMessage: int(a.maxMessage),
		GIDSlots: int(a.gids), Partitions: int(a.partitions),
	}, nil
}

func (c *Context) checkPort(number int) error {
	if number < 1 || number > c.attributes.Ports {
		return invalid("%s has no port %d: its ports are 1 to %d", c.device.Name, number, c.attributes.Ports)
	}
	return nil
}

// GID is the global address of a port or a multicast group. On RoCE v2 it is an IP address.
type GID [16]byte

// Addr returns g as an IP address: IPv4 if g is a mapped one.
func (g GID) Addr() netip.Addr { return netip.AddrFrom16(g).Unmap() }

func (g GID) String() string { return g.Addr().String() }

// GIDType is the protocol that a GID speaks.
type GIDType int

// The types of GID. Only RoCE v2 crosses IP routers.
const (
	GIDInfiniBand GIDType = iota
	GIDRoCEv1
	GIDRoCEv2
)

func (t GIDType) String() string { return named(t, []string{"InfiniBand", "RoCE v1", "RoCE v2"}) }

// GIDEntry is an occupied slot of a port's GID table.
type GIDEntry struct {
	GID       GID
	Index     int
	Type      GIDType
	Interface int // the index of its network interface, or zero
}

// GIDs lists the GIDs of a port, in order of index.
func (c *Context) GIDs(port int) ([]GIDEntry, error) {
	if err := c.checkPort(port); err != nil {
		return nil, err
	}
	var entries []GIDEntry
	err := c.with(func() error {
		table, err := c.gidTable()
		for _, e := range table {
			if int(e.port) == port {
				entries = append(entries, GIDEntry{e.gid, int(e.index), GIDType(e.kind), int(e.netdev)})
			}
		}
		return err
	})
	return entries, err
}

// gidTable reads the GIDs of all ports. The library answers EINVAL while they do not fit.
func (c *Context) gidTable() ([]cGIDEntry, error) {
	const mostEntries = 1 << 10 // the kernel takes a buffer below 64 KiB
	for size := 64; ; size *= 4 {
		table := make([]cGIDEntry, size)
		result, _ := queryGIDTable.function().Call(c.address(), uintptr(unsafe.Pointer(&table[0])), uintptr(size), 0, unsafe.Sizeof(table[0]))
		if result.Int() >= 0 {
			return table[:result.Int()], nil
		}
		if code := syscall.Errno(-result.Int()); code != syscall.EINVAL || size == mostEntries {
			return nil, queryGIDTable.failure(code)
		}
	}
}
