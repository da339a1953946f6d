package tcp

import (
	"cmp"
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/weft-hpc/weft/internal/transport"
)

const (
	inboxSize   = 64 << 10
	directLimit = 4 << 10 // from here up, a payload is worth reading straight into place
	readsInTurn = 16      // before other peers get theirs
)

// input is the state of parsing a peer's stream. Whatever is read is delivered at once, so a peer
// needs no buffer beyond that for a header which arrives in pieces.
type input struct {
	partial [transport.HeaderSize]byte
	have    int  // bytes in partial
	missing int  // bytes of the unfinished message
	bulky   bool // the latest message was long, so the next may well be
}

// receive delivers what has arrived from p.
func (t *Transport) receive(p *peer) {
	for range readsInTurn {
		into := t.landing(p)
		if p.gone {
			return
		}
		n, errno := recv(p.conn.fd, into)
		if n == 0 {
			if errno != unix.EAGAIN {
				t.fail(p, cmp.Or(p.broken, readError(errno)))
			}
			return
		}
		t.worked = true
		p.lastUsed = t.now
		if err := t.parse(p, into[:n]); err != nil {
			t.fail(p, err)
		}
		if n < len(into) || p.gone {
			return
		}
	}
}

// landing returns where to read to.
func (t *Transport) landing(p *peer) []byte {
	if p.missing >= directLimit {
		if space := t.sink.Space(p.number); len(space) >= directLimit {
			return space[:min(len(space), p.missing)]
		}
	} else if p.bulky {
		return t.inbox[:directLimit] // little enough that copying it again does not matter
	}
	return t.inbox[:]
}

// parse delivers the next bytes of p's stream, until the Sink drops p.
func (t *Transport) parse(p *peer, data []byte) error {
	for len(data) > 0 && !p.gone {
		if p.missing > 0 {
			n := min(p.missing, len(data))
			p.missing -= n
			t.sink.More(p.number, data[:n])
			data = data[n:]
			continue
		}
		n := copy(p.partial[p.have:], data)
		if p.have += n; p.have < len(p.partial) {
			break
		}
		p.have, data = 0, data[n:]
		t.header.Decode(p.partial[:])
		length := int(t.header.Length)
		if length > transport.MaxPayload {
			return fmt.Errorf("the peer announced a message of %d bytes, over the limit of %d", length, transport.MaxPayload)
		}
		n = min(length, len(data))
		p.missing, p.bulky = length-n, length > inboxSize/2
		t.sink.Begin(p.number, &t.header, data[:n])
		data = data[n:]
	}
	return nil
}
