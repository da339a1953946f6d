package boot

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"sync"
	"syscall"
	"time"
)

// spareSeats is how many connections beyond the job's size may be in their handshake at once.
const spareSeats = 128

// A door listens at the rendezvous and passes on only those who prove the token. Strangers cost a
// bounded amount and cannot keep ranks out: a newcomer takes the seat of the oldest connection that
// has proved nothing, and a rank that loses its seat calls again.
type door struct {
	listener net.Listener
	token    string
	visitors chan visitor
	closed   chan struct{}
	tasks    sync.WaitGroup

	mu        sync.Mutex
	seats     []net.Conn
	refused   int
	acceptErr error
}

// A visitor has proved the token and claims a place. Whoever receives it owns the connection.
type visitor struct {
	conn       net.Conn
	rank, size int
}

func openDoor(address, token string, size int) (*door, error) {
	listener, err := listen(address)
	if err != nil {
		return nil, fmt.Errorf("%w: WEFT_RENDEZVOUS needs a free port on rank 0's host, and only one process may be rank 0", err)
	}
	d := &door{
		listener: listener, token: token, seats: make([]net.Conn, size+spareSeats),
		visitors: make(chan visitor), closed: make(chan struct{}),
	}
	d.tasks.Go(d.accept)
	return d, nil
}

// listen binds the address if it is a number that this host has, or localhost. Any other name may
// resolve differently here than elsewhere, and any other number is forwarded to us, so those take
// the port on every interface.
func listen(address string) (net.Listener, error) {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	if _, err := netip.ParseAddr(host); err == nil || host == "localhost" {
		if listener, err := net.Listen("tcp", address); !errors.Is(err, syscall.EADDRNOTAVAIL) {
			return listener, err
		}
	}
	return net.Listen("tcp", ":"+port)
}

func (d *door) accept() {
	for seat := 0; ; seat = (seat + 1) % len(d.seats) {
		conn, err := d.listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			for seat := range d.seats {
				d.reseat(seat, nil)
			}
			return
		}
		d.reseat(seat, conn)
		if err == nil {
			d.tasks.Go(func() { d.examine(seat, conn) })
			continue
		}
		d.mu.Lock()
		d.acceptErr = err
		d.mu.Unlock()
		time.Sleep(10 * time.Millisecond) // out of descriptors, most likely
	}
}

func (d *door) reseat(seat int, conn net.Conn) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.seats[seat] != nil {
		d.seats[seat].Close()
	}
	d.seats[seat] = conn
}

func (d *door) examine(seat int, conn net.Conn) {
	_ = conn.SetDeadline(time.Now().Add(handshakeTimeout)) // if closed, the handshake says so
	rank, size, err := challenge(conn, d.token)

	d.mu.Lock()
	seated := d.seats[seat] == conn
	if seated {
		d.seats[seat] = nil
	}
	if errors.Is(err, errWrongToken) {
		d.refused++
	}
	d.mu.Unlock()

	if err == nil && seated && conn.SetDeadline(time.Time{}) == nil {
		select {
		case d.visitors <- visitor{conn, rank, size}:
			return
		case <-d.closed:
		}
	}
	conn.Close()
}

// trouble is a remark on whatever may have kept ranks out, or empty.
func (d *door) trouble() string {
	d.mu.Lock()
	defer d.mu.Unlock()
	switch {
	case d.acceptErr != nil:
		return fmt.Sprintf(" (%v; rank 0 needs a descriptor for each rank, see ulimit -n)", d.acceptErr)
	case d.refused > 0:
		return fmt.Sprintf(" (callers with another WEFT_TOKEN: %d)", d.refused)
	}
	return ""
}

func (d *door) close() {
	close(d.closed)
	d.listener.Close()
	d.tasks.Wait()
}
