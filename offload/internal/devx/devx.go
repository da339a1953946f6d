// Package devx is all that the mlx5 executor asks of libmlx5 and of the card. Commands, work
// requests and completions cross it as the bytes that the hardware reads and writes.
package devx

import (
	"github.com/weft-hpc/weft/internal/fabric"
	"github.com/weft-hpc/weft/offload/internal/card"
)

// Object is the handle of a firmware object or of pinned memory.
type Object = uintptr

// Device is a DEVX context with one protection domain, one event channel and one doorbell page (UAR).
// Its methods are safe for concurrent use.
type Device interface {
	// Handles are the numbers by which commands name the domain, an event queue and the UAR.
	Handles() (pd, eq, uar uint32)

	// Command runs a firmware command that makes no object. When the firmware refuses this or one of
	// the next two, out holds its status.
	Command(in, out []byte) error
	Create(in, out []byte) (Object, error)
	Modify(object Object, in, out []byte) error
	Destroy(Object) error

	// Pin gives the card page-aligned mapped memory for rings, which commands then name by id.
	Pin(memory []byte) (object Object, id uint32, err error)
	Unpin(Object) error

	// Subscribe makes NextEvent return cookie when an armed completion queue fires.
	Subscribe(cq Object, cookie uint64) error
	// NextEvent blocks for an event. It fails once the device is closed.
	NextEvent() (cookie uint64, err error)

	// Publish stores a word of a doorbell record after all earlier stores. RingSend and RingCQ write
	// a register of the UAR likewise. All three store their value big-endian.
	Publish(record *uint32, value uint32)
	RingSend(value uint64)
	RingCQ(value uint64)
	// Acquire keeps later loads after the load that saw a completion's ownership.
	Acquire()

	// Register, Address and Path are ordinary verbs.
	Register(data []byte, writable bool) (card.Region, error)
	Address() (address fabric.Address, port int)
	Path(to fabric.Address) (Path, error)

	Close() error
}

// Path is the way to a remote port.
type Path struct {
	MTU      int
	Ethernet bool
	Global   bool // packets carry GIDs

	LID          uint16 // InfiniBand
	ServiceLevel uint8

	GID          [16]byte // if Global
	SourceGID    uint8
	HopLimit     uint8
	TrafficClass uint8

	MAC     [6]byte // Ethernet: the next hop's
	UDPPort uint16  // the source port on RoCE v2, else zero
}
