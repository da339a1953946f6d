// Package network starts the transport between hosts. It is the one place that names transports.
//
// Processes may differ in what they have, yet must all choose alike. So each first makes an Offer,
// start-up ANDs the offers' bits over the job, and each then decides from that one word.
package network

import (
	"errors"
	"fmt"
	"log/slog"
	"net/netip"

	"github.com/weft-hpc/weft/internal/config"
	"github.com/weft-hpc/weft/internal/fabric"
	"github.com/weft-hpc/weft/internal/transport"
	"github.com/weft-hpc/weft/internal/transport/hybrid"
	"github.com/weft-hpc/weft/internal/transport/rc"
	"github.com/weft-hpc/weft/internal/transport/tcp"
	"github.com/weft-hpc/weft/internal/transport/ud"
)

// Network is a running transport with its capabilities, each nil if it lacks that.
type Network struct {
	transport.Transport
	RDMA      transport.RDMA
	Multicast transport.Multicast
	Port      *fabric.Port
}

// Close closes the transport and its port.
func (n Network) Close() error {
	err := n.Transport.Close()
	if n.Port != nil {
		err = errors.Join(err, n.Port.Close())
	}
	return err
}

// Hints are what start-up has learnt about the job.
type Hints struct {
	Common     uint32     // the AND of every process's Bits
	OneMachine bool       // all processes share a kernel and a network namespace
	Route      netip.Addr // the local address that leads to the rendezvous, if there is one
}

// Open starts the network that the job agrees on, and returns it with this process's card. It uses
// up the offering. If the job falls back on TCP although some host has an RDMA device, process 0
// logs one warning.
func (o *Offering) Open(job transport.Job, hints Hints, sink transport.Sink) (Network, []byte, error) {
	defer o.Close()
	name, warning, err := o.Decide(hints.Common, job.Size)
	if err != nil {
		return Network{}, nil, err
	}
	if warning != nil && job.Self == 0 {
		slog.Warn("weft: using TCP instead of RDMA; set WEFT_NETWORK=tcp if that is intended", "reason", warning)
	}

	var n Network
	var card []byte
	switch name {
	case config.NetworkRC:
		n.Transport, card, err = rc.Open(job, sink, o.port)
	case config.NetworkUD:
		n.Transport, card, err = ud.Open(job, sink, o.port)
	case config.NetworkHybrid:
		n.Transport, card, err = hybrid.Open(job, sink, o.port)
	default:
		var addresses []netip.Addr
		if addresses, err = tcp.Addresses(o.settings.Interface, hints.Route, hints.OneMachine); err == nil {
			n.Transport, card, err = tcp.Open(job, sink, addresses...)
		}
	}
	if err != nil {
		return Network{}, nil, fmt.Errorf("starting the network %s: %w", name, err)
	}
	n.RDMA, _ = n.Transport.(transport.RDMA)
	n.Multicast, _ = n.Transport.(transport.Multicast)
	if name != config.NetworkTCP {
		n.Port, o.port = o.port, nil
	}
	return n, card, nil
}
