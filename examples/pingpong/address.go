package main

import (
	"fmt"
	"io"

	"github.com/weft-hpc/weft/verbs"
)

// address is what the two sides tell each other, as rdma-core's programs do: hexadecimal fields of
// fixed width, ended by a zero byte.
type address struct {
	lid            uint16
	queuePair, psn uint32
	gid            verbs.GID
}

const addressFormat = "%04x:%06x:%06x:%x\x00"

func (a address) encode() []byte {
	return fmt.Appendf(nil, addressFormat, a.lid, a.queuePair, a.psn, a.gid[:])
}

func readAddress(r io.Reader) (a address, err error) {
	text, gid := a.encode(), []byte(nil)
	if _, err := io.ReadFull(r, text); err != nil {
		return a, fmt.Errorf("reading the peer's address: %w", err)
	}
	if _, err := fmt.Sscanf(string(text), addressFormat, &a.lid, &a.queuePair, &a.psn, &gid); err != nil || len(gid) != len(a.gid) {
		return a, fmt.Errorf("the peer sent %q, which is no pingpong address", text)
	}
	a.gid = verbs.GID(gid)
	return a, nil
}

// swapAddresses has the server connect before it answers, so that it is ready for the first message.
func swapAddresses(socket io.ReadWriter, client bool, self address, connect func(address) error) error {
	done := []byte("done\x00")
	if client {
		if _, err := socket.Write(self.encode()); err != nil {
			return err
		}
	}
	peer, err := readAddress(socket)
	if err != nil {
		return err
	}
	if err = connect(peer); err != nil {
		return err
	}
	if client {
		_, err = socket.Write(done)
	} else if _, err = socket.Write(self.encode()); err == nil {
		_, err = io.ReadFull(socket, done)
	}
	return err
}
