package devx

import (
	"errors"

	"github.com/weft-hpc/weft/csrc"
	"github.com/weft-hpc/weft/csrc/mlx5"
	"github.com/weft-hpc/weft/internal/fabric"
	"github.com/weft-hpc/weft/offload/internal/card"
	"github.com/weft-hpc/weft/verbs"
)

// hardware is a real card.
type hardware struct {
	*mlx5.Context
	port *fabric.Port
}

// Open reaches the card behind port, which it owns even if it fails. libmlx5 asks the kernel for
// DEVX on every context, so one opened through plain verbs will do.
func Open(port *fabric.Port) (Device, error) {
	context, err := mlx5.Open(csrc.Pointer(port.Context), csrc.Pointer(port.PD))
	if err != nil {
		return nil, errors.Join(err, port.Close())
	}
	return hardware{context, port}, nil
}

func (h hardware) Register(data []byte, writable bool) (card.Region, error) {
	return card.Register(h.port.PD, data, writable)
}

func (h hardware) Address() (fabric.Address, int) { return h.port.Address, h.port.Number }

// Path has the kernel resolve the next hop, by making an address handle and reading its vector.
func (h hardware) Path(to fabric.Address) (Path, error) {
	route := h.port.Route(to)
	path := Path{
		MTU:          h.port.PathMTU(to),
		Ethernet:     h.port.Link == fabric.RoCE,
		Global:       route.GID != verbs.GID{},
		LID:          route.LID,
		ServiceLevel: route.ServiceLevel,
		GID:          route.GID,
		SourceGID:    uint8(route.SourceGID),
		TrafficClass: route.TrafficClass,
	}
	handle, err := h.port.PD.NewAddressHandle(route)
	if err != nil {
		return Path{}, err
	}
	vector, err := h.Vector(csrc.Pointer(handle))
	path.HopLimit = vector.HopLimit
	if path.Ethernet {
		path.MAC, path.UDPPort = vector.MAC, vector.UDPPort
	}
	return path, errors.Join(err, handle.Close())
}

func (h hardware) Close() error { return errors.Join(h.Context.Close(), h.port.Close()) }
