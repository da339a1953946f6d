package network

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/weft-hpc/weft/internal/config"
	"github.com/weft-hpc/weft/internal/fabric"
	"github.com/weft-hpc/weft/internal/transport/rc"
)

// LargestRCJob is the most processes for which auto chooses rc. In larger jobs, a connection to every
// peer would overflow the card's cache, so it chooses hybrid.
const LargestRCJob = 512

// The bits of an offer. Each is worded to say something of the whole job when it survives the AND.
const (
	hasPort    uint32 = 1 << iota // an open one
	noDevice                      // none at all
	noFault                       // no device that it cannot use
	firstReach                    // shifted by the port's fabric.Reach
)

// Offering is what this process can start.
type Offering struct {
	settings config.Settings
	port     *fabric.Port
	fault    error // why there is no port
}

// Offer finds out what this process can start. Unless the settings name tcp, it opens the RDMA port
// and holds it until Open or Close.
func Offer(s config.Settings) *Offering {
	o := &Offering{settings: s, fault: fabric.ErrNoDevice}
	if s.Network == config.NetworkTCP {
		return o
	}
	o.port, o.fault = fabric.Open(s)
	if o.fault == nil && s.Network == config.NetworkAuto {
		if o.fault = vet(o.port, s); o.fault != nil {
			o.Close()
		}
	}
	return o
}

// vet looks for what would stop a job later, once it is too late to agree on TCP.
func vet(port *fabric.Port, s config.Settings) error {
	if !port.Reach.Routable() && s.GID < 0 {
		return fmt.Errorf("%s has no routable RoCE v2 GID: give its interface an IP address, or choose a GID with WEFT_GID", port)
	}
	var limit unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_MEMLOCK, &limit) == nil && limit.Cur == unix.RLIM_INFINITY {
		return nil
	}
	// The limit does not bind a privileged process, so only a trial tells.
	region, err := port.PD.Allocate(LockedMemory(), 0)
	if err != nil {
		return fmt.Errorf("%s needs %d KiB of locked memory: %w", port.Name, LockedMemory()>>10, err)
	}
	return region.Close()
}

// LockedMemory is the bytes that a process must be able to lock for auto to choose RDMA.
func LockedMemory() int {
	const connections = 8
	return int(rc.Footprint(LargestRCJob, connections))
}

// Bits are this process's part in Hints.Common.
func (o *Offering) Bits() uint32 {
	switch {
	case o.port != nil:
		return hasPort | noFault | firstReach<<o.port.Reach
	case errors.Is(o.fault, fabric.ErrNoDevice):
		return noDevice | noFault
	default:
		return 0
	}
}

// Decide returns the network of a job with so many processes and those bits in common. The warning
// says why it is TCP although some host has an RDMA device.
func (o *Offering) Decide(common uint32, size int) (name config.Network, warning, err error) {
	const unlike = "the hosts' RDMA ports are not all of one kind (InfiniBand, RoCE on IPv4, RoCE on IPv6): " +
		"choose ports that match with WEFT_DEVICE and WEFT_GID"
	alike := common >= firstReach

	// A named network fails where the fault is, so that the error is the true one.
	switch name = o.settings.Network; {
	case name == config.NetworkTCP:
		return name, nil, nil
	case name != config.NetworkAuto && o.fault != nil:
		return "", nil, fmt.Errorf("WEFT_NETWORK=%s cannot start: %w (weft doctor says more)", name, o.fault)
	case name != config.NetworkAuto && common&hasPort != 0 && !alike:
		return "", nil, fmt.Errorf("WEFT_NETWORK=%s cannot start: %s", name, unlike)
	case name != config.NetworkAuto:
		return name, nil, nil
	}

	switch {
	case alike && size <= LargestRCJob:
		return config.NetworkRC, nil, nil
	case alike:
		return config.NetworkHybrid, nil, nil
	case common&noDevice != 0:
	case o.Bits()&noFault == 0:
		warning = o.fault
	case common&noFault == 0:
		warning = errors.New("another host cannot use its RDMA device: WEFT_NETWORK=rc names the rank and the cause")
	case common&hasPort == 0:
		warning = errors.New("only some of the hosts have an RDMA device")
	default:
		warning = errors.New(unlike)
	}
	return config.NetworkTCP, warning, nil
}

// Close releases the port, unless Open has passed it on.
func (o *Offering) Close() {
	if o.port != nil {
		_ = o.port.Close() // nothing has used it
		o.port = nil
	}
}
