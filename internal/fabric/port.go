// Package fabric chooses and opens the RDMA port that a process uses.
package fabric

import (
	"errors"
	"fmt"
	"time"

	"github.com/weft-hpc/weft/internal/config"
	"github.com/weft-hpc/weft/verbs"
)

// Link is a kind of RDMA network.
type Link string

// The links.
const (
	InfiniBand Link = "InfiniBand"
	RoCE       Link = "RoCE"
)

// Port is an open port. Its fields do not change.
type Port struct {
	Context *verbs.Context
	PD      *verbs.ProtectionDomain

	Name     string // of the device
	Number   int
	GIDIndex int
	Link     Link
	Reach    Reach
	MTU      int // active, in bytes
	Limits   verbs.DeviceAttributes
	Attr     verbs.PortAttributes
	Address  Address

	RCTimeout time.Duration // for its connections
}

// Open opens the port that Choose picks among the host's, having raised the soft limit on locked
// memory. It fails with ErrNoDevice, cheaply, on a host that has no device.
func Open(s config.Settings) (*Port, error) {
	devices, err := Survey(s.Device)
	if err != nil {
		return nil, err
	}
	choice, err := Choose(devices, s)
	if err != nil {
		return nil, err
	}
	context, err := verbs.Open(choice.Device.Name)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", choice.Device.Name, err)
	}
	p := describe(choice)
	p.Context, p.Limits, p.RCTimeout = context, context.Attributes(), s.RCTimeout
	if p.PD, err = context.NewProtectionDomain(); err != nil {
		return nil, errors.Join(fmt.Errorf("%s: %w", p.Name, err), context.Close())
	}
	return p, nil
}

func describe(c Choice) *Port {
	p := &Port{
		Name: c.Device.Name, Number: c.Port.Number, GIDIndex: c.GID.Index,
		Link: c.Port.Link(), Reach: ReachOf(c.GID), MTU: c.Port.MTU, Attr: c.Port.PortAttributes,
		Address: Address{GID: c.GID.GID, MTU: c.Port.MTU},
	}
	if p.Link == InfiniBand {
		p.Address.LID = c.Port.LID
	}
	return p
}

// Route is the way from this port to another, for an address handle or a connection.
func (p *Port) Route(to Address) verbs.Address {
	route := verbs.Address{Port: p.Number, LID: to.LID}
	if p.Attr.NeedsGID {
		route.GID, route.SourceGID = to.GID, p.GIDIndex
	}
	return route
}

// PathMTU is the longest packet payload that both this port and another take.
func (p *Port) PathMTU(to Address) int { return min(p.MTU, to.MTU) }

// String names the port and its address.
func (p *Port) String() string {
	return fmt.Sprintf("%s port %d (%s, %s, MTU %d)", p.Name, p.Number, p.Link, p.Address, p.MTU)
}

// Close closes the device and everything made from it. It is idempotent.
func (p *Port) Close() error { return p.Context.Close() }
