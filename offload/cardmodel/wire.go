package cardmodel

import (
	"encoding/gob"
	"fmt"
	"net"
	"sync"
)

type endpoint struct {
	GID [16]byte
	QP  uint32
}

// packet is a whole message.
type packet struct {
	To       uint32
	From     endpoint
	Sequence uint32
	Data     []byte
}

// wire carries packets between cards, and one byte back for each.
type wire struct {
	card     *Card
	listener net.Listener
	err      error // of listening

	mu          sync.Mutex
	links       map[[16]byte]*link
	connections []net.Conn
	closed      bool
}

// link is the way to one card. Its mutex allows one packet at a time.
type link struct {
	sync.Mutex
	net.Conn
	packets *gob.Encoder
}

func socketOf(gid [16]byte) string { return fmt.Sprintf("@weft-cardmodel-%x", gid) }

func newWire(c *Card) *wire {
	w := &wire{card: c, links: map[[16]byte]*link{}}
	if w.listener, w.err = net.Listen("unix", socketOf(c.address.GID)); w.err == nil {
		c.running.Go(w.accept)
	}
	return w
}

func (w *wire) accept() {
	for {
		connection, err := w.listener.Accept()
		if err != nil || !w.keep(connection) {
			return
		}
		w.card.running.Go(func() { w.answer(connection) })
	}
}

func (w *wire) answer(connection net.Conn) {
	packets := gob.NewDecoder(connection)
	for {
		var p packet
		if packets.Decode(&p) != nil {
			return
		}
		if _, err := connection.Write([]byte{w.card.deliver(&p)}); err != nil {
			return
		}
	}
}

// keep has close end a connection, or ends it now if that has been called.
func (w *wire) keep(connection net.Conn) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.closed {
		connection.Close()
		return false
	}
	w.connections = append(w.connections, connection)
	return true
}

// carry delivers a packet and returns the answer.
func (w *wire) carry(to [16]byte, p *packet) byte {
	if to == w.card.address.GID {
		return w.card.deliver(p)
	}
	w.mu.Lock()
	l := w.links[to]
	if l == nil {
		l = new(link)
		w.links[to] = l
	}
	w.mu.Unlock()

	l.Lock()
	defer l.Unlock()
	if l.Conn == nil {
		connection, err := net.Dial("unix", socketOf(to))
		if err != nil || !w.keep(connection) {
			return silence
		}
		l.Conn, l.packets = connection, gob.NewEncoder(connection)
	}
	answer := [1]byte{silence}
	if l.packets.Encode(p) == nil {
		_, _ = l.Read(answer[:]) // a failure leaves silence
	}
	return answer[0]
}

func (w *wire) close() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.closed = true
	if w.listener != nil {
		w.listener.Close()
	}
	for _, connection := range w.connections {
		connection.Close()
	}
}
