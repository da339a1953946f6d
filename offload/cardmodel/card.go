// Package cardmodel is a software model of a ConnectX card, for testing the mlx5 executor without one:
//
//	device, err := offload.OpenDEVX(cardmodel.New(cardmodel.Options{}))
//
// It sits behind the DEVX calls. It decodes firmware commands, doorbells and rings from their bytes,
// with tables of its own, refuses what it believes a card would, and writes real completions. Cards
// in any processes of one network namespace reach each other through abstract Unix sockets.
//
// The model shares our reading of the hardware. It finds slips in the executor, not in that reading,
// and its speed says nothing about a card's.
package cardmodel

import (
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"syscall"
	"unsafe"

	"github.com/weft-hpc/weft/internal/fabric"
	"github.com/weft-hpc/weft/offload/internal/card"
	"github.com/weft-hpc/weft/offload/internal/devx"
)

// Options choose the card's link, and its defects.
type Options struct {
	InfiniBand bool // instead of RoCE v2

	NoCrossChannel bool // the firmware lacks the capability
	IgnoresWait    bool // WAIT passes at once
	IgnoresEnable  bool // SEND_EN releases nothing
	EnablesTwice   bool // SEND_EN releases twice as many
}

// The card's constants, chosen to differ so that a mix-up shows.
const (
	pdNumber   = 0x000a11
	eqNumber   = 0x17
	uarPage    = 0x000b22
	portNumber = 2
	gidIndex   = 3
	hopLimit   = 64
	udpPort    = 0xd00d
	mtu        = 1024
)

// Card is one modelled card. It implements offload.DEVX.
type Card struct {
	options Options
	address fabric.Address
	wire    *wire

	mu      sync.Mutex
	next    uint32 // the last number given to anything
	memory  map[uint32]*pinned
	regions map[uint32]*region
	cqs     map[uint32]*completionQueue
	qps     map[uint32]*queuePair
	faults  []error
	events  []uint64
	evented sync.Cond
	closed  bool
	running sync.WaitGroup
}

// pinned is a umem.
type pinned struct {
	bytes []byte
	users int
}

// New returns a card with an address of its own.
func New(options Options) *Card {
	c := &Card{
		options: options, address: fabric.Address{MTU: mtu}, next: 0x100,
		memory: map[uint32]*pinned{}, regions: map[uint32]*region{},
		cqs: map[uint32]*completionQueue{}, qps: map[uint32]*queuePair{},
	}
	c.evented.L = &c.mu
	_, _ = rand.Read(c.address.GID[:]) // never fails
	if options.InfiniBand {
		c.address.LID = lidOf(c.address.GID)
	}
	c.wire = newWire(c)
	return c
}

// The model routes by GID. It derives the other parts of a path from that, in order to check them.
func lidOf(gid [16]byte) uint16  { return be.Uint16(gid[:])&0x7fff | 1 }
func macOf(gid [16]byte) [6]byte { return [6]byte(gid[2:]) }

func (c *Card) number() uint32 {
	c.next++
	return c.next
}

// fault records misuse, which Close reports.
func (c *Card) fault(format string, arguments ...any) error {
	err := fmt.Errorf("cardmodel: "+format, arguments...)
	c.faults = append(c.faults, err)
	return err
}

// Handles implements offload.DEVX.
func (*Card) Handles() (pd, eq, uar uint32) { return pdNumber, eqNumber, uarPage }

// Address implements offload.DEVX.
func (c *Card) Address() (fabric.Address, int) { return c.address, portNumber }

// Path implements offload.DEVX.
func (c *Card) Path(to fabric.Address) (devx.Path, error) {
	path := devx.Path{MTU: mtu, Global: true, GID: to.GID, SourceGID: gidIndex, HopLimit: hopLimit, LID: to.LID}
	if !c.options.InfiniBand {
		path.Ethernet, path.MAC, path.UDPPort = true, macOf(to.GID), udpPort
	}
	return path, c.wire.err
}

// Pin implements offload.DEVX.
func (c *Card) Pin(memory []byte) (devx.Object, uint32, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if addressOf(memory)%uint64(syscall.Getpagesize()) != 0 {
		return 0, 0, c.fault("rings must start on a page")
	}
	id := c.number()
	c.memory[id] = &pinned{bytes: memory}
	return devx.Object(id), id, nil
}

// Unpin implements offload.DEVX.
func (c *Card) Unpin(object devx.Object) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if memory := c.memory[uint32(object)]; memory == nil || memory.users > 0 {
		return c.fault("memory %#x is unknown or in use", object)
	}
	delete(c.memory, uint32(object))
	return nil
}

type region struct {
	card     *Card
	key      uint32
	bytes    []byte
	writable bool
}

// Register implements offload.DEVX.
func (c *Card) Register(data []byte, writable bool) (card.Region, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	r := &region{c, c.number(), data, writable}
	c.regions[r.key] = r
	return r, nil
}

func (r *region) LocalKey() uint32 { return r.key }

func (r *region) Close() error {
	r.card.mu.Lock()
	defer r.card.mu.Unlock()
	delete(r.card.regions, r.key)
	return nil
}

// reach returns the memory that a data segment names, if its key allows the access.
func (c *Card) reach(segment []byte, write bool) ([]byte, bool) {
	r, length := c.regions[be.Uint32(segment[4:])], uint64(be.Uint32(segment))
	if r == nil || write && !r.writable || length == 0 { // which stands for 2 GiB
		return nil, false
	}
	offset := be.Uint64(segment[8:]) - addressOf(r.bytes)
	if offset > uint64(len(r.bytes)) || length > uint64(len(r.bytes))-offset {
		return nil, false
	}
	return r.bytes[offset:][:length], true
}

func addressOf(b []byte) uint64 { return uint64(uintptr(unsafe.Pointer(&b[0]))) }

// Publish implements offload.DEVX.
func (c *Card) Publish(record *uint32, value uint32) {
	c.mu.Lock()
	defer c.mu.Unlock()
	be.PutUint32((*[4]byte)(unsafe.Pointer(record))[:], value)
}

// storeLast writes the four bytes that hand a completion over, at once and after the rest.
func storeLast(to []byte, word [4]byte) {
	atomic.StoreUint32((*uint32)(unsafe.Pointer(&to[0])), *(*uint32)(unsafe.Pointer(&word)))
}

// Acquire implements offload.DEVX. The lock shows the race detector the order that DMA would give.
func (c *Card) Acquire() {
	c.mu.Lock()
	defer c.mu.Unlock()
}

// NextEvent implements offload.DEVX.
func (c *Card) NextEvent() (uint64, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for len(c.events) == 0 {
		if c.closed {
			return 0, net.ErrClosed
		}
		c.evented.Wait()
	}
	cookie := c.events[0]
	c.events = c.events[1:]
	return cookie, nil
}

// Close unplugs the card. It reports every misuse that the card has seen, and anything not freed.
func (c *Card) Close() error {
	c.mu.Lock()
	if left := len(c.memory) + len(c.regions) + len(c.cqs) + len(c.qps); left > 0 {
		_ = c.fault("%d objects were not freed", left)
	}
	for _, qp := range c.qps {
		qp.destroy()
	}
	c.closed = true
	c.evented.Broadcast()
	faults := errors.Join(c.faults...)
	c.mu.Unlock()
	c.wire.close()
	c.running.Wait()
	return faults
}
