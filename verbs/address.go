package verbs

import (
	"cmp"
	"unsafe"
)

// Address is the way from a local port to a remote port or a multicast group.
type Address struct {
	Port      int    // the local port; zero means 1
	LID       uint16 // the destination on InfiniBand
	GID       GID    // the destination on RoCE or across subnets; zero for none
	SourceGID int    // the index of the local GID to send from, if GID is set

	ServiceLevel uint8
	TrafficClass uint8
	HopLimit     uint8 // zero means 64
	FlowLabel    uint32
}

func (a *Address) encode(c *Context) (cAHAttr, error) {
	port := cmp.Or(a.Port, 1)
	if err := c.checkPort(port); err != nil {
		return cAHAttr{}, err
	}
	path := cAHAttr{lid: a.LID, serviceLevel: a.ServiceLevel, port: uint8(port)}
	switch {
	case a.GID == GID{} && a.LID == 0:
		return path, invalid("the address has neither a LID (InfiniBand) nor a GID (RoCE)")
	case a.SourceGID < 0 || a.SourceGID > 255:
		return path, invalid("source GID index %d is outside 0 to 255", a.SourceGID)
	case a.GID != GID{}:
		path.global, path.gid, path.sourceGID = 1, a.GID, uint8(a.SourceGID)
		path.flowLabel, path.trafficClass, path.hopLimit = a.FlowLabel, a.TrafficClass, cmp.Or(a.HopLimit, 64)
	}
	return path, nil
}

// AddressHandle is an Address that has been resolved for sending datagrams.
type AddressHandle struct {
	node
	domain *ProtectionDomain
}

// NewAddressHandle resolves an address. On RoCE that may wait for neighbour discovery.
func (pd *ProtectionDomain) NewAddressHandle(address Address) (*AddressHandle, error) {
	path, err := address.encode(pd.context)
	if err != nil {
		return nil, err
	}
	h := &AddressHandle{domain: pd}
	h.destroy = func() error {
		pd.handles.Lock()
		defer pd.handles.Unlock()
		return verb("ibv_destroy_ah").do(h.address())
	}
	return made(h, h.make(h, "", func() (unsafe.Pointer, error) {
		return verb("ibv_create_ah").create(pd.address(), uintptr(unsafe.Pointer(&path)))
	}, &pd.node))
}

// Close frees the handle. Sends that name it should have completed.
func (h *AddressHandle) Close() error { return h.close() }

// Destination is where a datagram goes.
type Destination struct {
	Handle    *AddressHandle
	QueuePair uint32 // its number, or MulticastQueuePair
	QKey      uint32 // which must equal the receiver's
}

const (
	// MulticastQueuePair is the Destination.QueuePair of a datagram for a multicast group.
	MulticastQueuePair = 0xffffff

	// GRHSize is how many bytes at the start of a datagram's receive buffer are kept for the routing
	// header, whether or not there is one. Completion.Length counts them.
	GRHSize = 40
)
