package fabric

import (
	"encoding/binary"
	"fmt"
	"math/bits"
	"net/netip"
)

// AddressSize is the encoded size of an Address.
const AddressSize = 20

// The range of RDMA packet payloads, in bytes.
const (
	minMTU = 256
	maxMTU = 4096
)

// Address is what a peer needs in order to reach a port.
type Address struct {
	GID [16]byte
	LID uint16 // zero on RoCE
	MTU int    // the port's active MTU, in bytes
}

// Append appends a's AddressSize bytes to b.
func (a Address) Append(b []byte) []byte {
	b = append(b, a.GID[:]...)
	b = binary.LittleEndian.AppendUint16(b, a.LID)
	return binary.LittleEndian.AppendUint16(b, uint16(a.MTU))
}

// ParseAddress decodes the Address at the start of b and returns what follows it.
func ParseAddress(b []byte) (a Address, rest []byte, err error) {
	if len(b) < AddressSize {
		return Address{}, nil, fmt.Errorf("an RDMA address has %d bytes, not %d", AddressSize, len(b))
	}
	a = Address{
		GID: [16]byte(b),
		LID: binary.LittleEndian.Uint16(b[16:]),
		MTU: int(binary.LittleEndian.Uint16(b[18:])),
	}
	if a.MTU < minMTU || a.MTU > maxMTU || bits.OnesCount(uint(a.MTU)) != 1 {
		return Address{}, nil, fmt.Errorf("an RDMA address gives the impossible MTU %d", a.MTU)
	}
	return a, b[AddressSize:], nil
}

// String gives the LID on InfiniBand and the IP address on RoCE.
func (a Address) String() string {
	if a.LID != 0 {
		return fmt.Sprintf("LID %d", a.LID)
	}
	return netip.AddrFrom16(a.GID).Unmap().String()
}
