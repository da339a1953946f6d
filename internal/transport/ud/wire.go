package ud

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/weft-hpc/weft/internal/fabric"
	"github.com/weft-hpc/weft/internal/transport/ud/reliable"
	"github.com/weft-hpc/weft/verbs"
)

// CardSize is the length of every card.
const CardSize = fabric.AddressSize + 12

// card is how peers reach a process.
type card struct {
	address   fabric.Address
	queuePair uint32
	nonce     uint64
}

func (c card) encode() []byte {
	b := binary.LittleEndian.AppendUint32(c.address.Append(nil), c.queuePair)
	return binary.LittleEndian.AppendUint64(b, c.nonce)
}

func parseCard(b []byte) (card, error) {
	if len(b) != CardSize {
		return card{}, fmt.Errorf("its card has %d bytes, not %d: do all ranks have the same WEFT_NETWORK?", len(b), CardSize)
	}
	address, rest, err := fabric.ParseAddress(b)
	if err != nil {
		return card{}, err
	}
	c := card{address, binary.LittleEndian.Uint32(rest), binary.LittleEndian.Uint64(rest[4:])}
	if c.queuePair >= verbs.MulticastQueuePair {
		return card{}, fmt.Errorf("its card names the impossible queue pair %#x", c.queuePair)
	}
	return c, nil
}

// wire is the protocol's view of the queue. A route is a handle's index and a queue pair's number.
type wire struct {
	*queue
	port *fabric.Port
	card func(peer int) ([]byte, error)

	// The processes behind one port share a handle.
	handles   []*verbs.AddressHandle
	byAddress map[fabric.Address]uint32
}

func (w *wire) Resolve(peer int) (reliable.Path, error) {
	b, err := w.card(peer)
	if err != nil {
		return reliable.Path{}, err
	}
	c, err := parseCard(b)
	if err != nil {
		return reliable.Path{}, err
	}
	index, known := w.byAddress[c.address]
	if !known {
		handle, err := w.port.PD.NewAddressHandle(w.port.Route(c.address))
		if err != nil {
			return reliable.Path{}, fmt.Errorf("no route from %s to %v: %w", w.port.Name, c.address, err)
		}
		index = uint32(len(w.handles))
		w.handles, w.byAddress[c.address] = append(w.handles, handle), index
	}
	return reliable.Path{Route: uint64(index)<<32 | uint64(c.queuePair), MTU: c.address.MTU, Nonce: c.nonce}, nil
}

func (w *wire) Transmit(route uint64, header, body []byte) bool {
	return w.send(w.handles[route>>32], uint32(route), header, body)
}

func (w *wire) closeHandles() (err error) {
	for _, h := range w.handles {
		err = errors.Join(err, h.Close())
	}
	return err
}
