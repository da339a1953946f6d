package fabric

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/weft-hpc/weft/internal/config"
	"github.com/weft-hpc/weft/verbs"
)

// Choice is a port and the GID to use on it.
type Choice struct {
	Device Device
	Port   PortInfo
	GID    verbs.GIDEntry
}

// Choose picks the best usable port that the settings allow. It prefers, in this order, the
// farthest reach, the highest rate, a device near this process, and the first. Rate comes before
// nearness so that no rank strays onto a slow management port which happens to be close.
func Choose(devices []Device, s config.Settings) (Choice, error) {
	var usable []Choice
	var refusals []string
	for _, device := range devices {
		switch {
		case s.Device != "" && device.Name != s.Device:
			continue
		case device.Err != nil:
			refusals = append(refusals, fmt.Sprintf("%s: %v", device.Name, device.Err))
		case s.Port > len(device.Ports):
			refusals = append(refusals, fmt.Sprintf("%s: WEFT_PORT=%d, but its last port is %d", device.Name, s.Port, len(device.Ports)))
		}
		for _, port := range device.Ports {
			if device.Err != nil || s.Port != 0 && port.Number != s.Port {
				continue
			}
			if gid, err := port.ChooseGID(s.GID); err != nil {
				refusals = append(refusals, fmt.Sprintf("%s port %d: %v", device.Name, port.Number, err))
			} else {
				usable = append(usable, Choice{device, port, gid})
			}
		}
	}
	if len(usable) == 0 {
		return Choice{}, fmt.Errorf("no RDMA port is usable: %s", cmp.Or(strings.Join(refusals, "; "), "none matches the settings"))
	}
	return slices.MaxFunc(usable, func(a, b Choice) int {
		return cmp.Or(
			cmp.Compare(ReachOf(a.GID), ReachOf(b.GID)),
			cmp.Compare(a.Port.Rate, b.Port.Rate),
			cmp.Compare(a.nearness(), b.nearness()))
	}), nil
}

func (c Choice) nearness() int {
	if c.Device.Near {
		return 1
	}
	return 0
}

// String names the choice as the settings would.
func (c Choice) String() string {
	return fmt.Sprintf("%s port %d, GID %d (%s, %s)", c.Device.Name, c.Port.Number, c.GID.Index, c.GID.GID, c.GID.Type)
}

// ChooseGID returns the GID of that index, or the best if the index is negative. It fails, with the
// cure, if the port cannot carry traffic.
func (p PortInfo) ChooseGID(index int) (verbs.GIDEntry, error) {
	var none verbs.GIDEntry
	switch {
	case p.State == verbs.PortDown:
		return none, errors.New("it is down: check the cable and the switch, and bring its network interface up")
	case p.State != verbs.PortActive:
		return none, fmt.Errorf("it is %s, not active: check that a subnet manager such as opensm is running", p.State)
	case !p.Ethernet && p.LID == 0:
		return none, errors.New("it has no LID: check that a subnet manager such as opensm is running")
	case len(p.GIDs) == 0:
		return none, errors.New("it has no GID: give its network interface an IP address")
	case index < 0:
		return slices.MaxFunc(p.GIDs, func(a, b verbs.GIDEntry) int { return cmp.Compare(ReachOf(a), ReachOf(b)) }), nil
	}
	var indices []int
	for _, gid := range p.GIDs {
		if gid.Index == index {
			return gid, nil
		}
		indices = append(indices, gid.Index)
	}
	return none, fmt.Errorf("WEFT_GID=%d is none of its GID indices, %v", index, indices)
}

// Reach says whom a GID can talk to: only those of the same Reach. Higher values are preferred.
type Reach int

// The reaches.
const (
	ReachRoCEv1     Reach = iota // one Ethernet segment
	ReachLinkLocal               // RoCE v2 on one Ethernet segment
	ReachIPv6                    // RoCE v2 through routers
	ReachIPv4                    // likewise
	ReachInfiniBand              // the subnet, by LID
)

// Routable reports whether other hosts can be expected to be within reach.
func (r Reach) Routable() bool { return r >= ReachIPv6 }

// ReachOf classifies a GID.
func ReachOf(gid verbs.GIDEntry) Reach {
	switch address := gid.GID.Addr(); {
	case gid.Type == verbs.GIDInfiniBand:
		return ReachInfiniBand
	case gid.Type == verbs.GIDRoCEv1:
		return ReachRoCEv1
	case !address.IsGlobalUnicast():
		return ReachLinkLocal
	case address.Is4():
		return ReachIPv4
	default:
		return ReachIPv6
	}
}
