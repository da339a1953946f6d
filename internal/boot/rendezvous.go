package boot

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"time"

	"github.com/weft-hpc/weft/internal/config"
)

// In a rendezvous, process 0 is the hub and the others call it. The hub hands every card to every
// caller and hangs up, so that nothing depends on it afterwards and no socket stays open.

// verdictDelay is how much longer than the hub a caller waits, so as to hear who was missing.
const verdictDelay = 10 * time.Second

// meet blocks until all processes are connected. It returns this one's address as others see it.
func meet(at place, s config.Settings) (exchange, netip.Addr, error) {
	if at.rank == 0 {
		return openHub(at, s)
	}
	return callHub(at, s)
}

// within returns a context that ends after timeout, unless that is zero.
func within(timeout time.Duration) (context.Context, context.CancelFunc) {
	if timeout == 0 {
		return context.WithCancel(context.Background())
	}
	return context.WithTimeout(context.Background(), timeout)
}

func localAddress(conn net.Conn) netip.Addr {
	return conn.LocalAddr().(*net.TCPAddr).AddrPort().Addr().Unmap()
}

// A deck is every process's offer in the round of cards.
type deck [][]byte

func (d deck) published(rank int) ([]byte, error) { return d[rank], nil }

// A caller is the exchange of a process other than the hub.
type caller struct {
	deck
	size    int
	timeout time.Duration
	conn    net.Conn
	frames  *bufio.Reader
}

func callHub(at place, s config.Settings) (exchange, netip.Addr, error) {
	conn, err := dialUntilAdmitted(at, s)
	if err != nil {
		return nil, netip.Addr{}, err
	}
	c := &caller{size: at.size, timeout: s.JoinTimeout, conn: conn, frames: bufio.NewReader(conn)}
	var hubRoute netip.Addr
	welcome, err := c.receive()
	if err == nil {
		err = hubRoute.UnmarshalBinary(welcome)
	}
	if err != nil {
		conn.Close()
		return nil, netip.Addr{}, err
	}
	// The hub's name may resolve to loopback on its own host, and other hosts cannot use that.
	if route := localAddress(conn); !route.IsLoopback() {
		return c, route, nil
	}
	return c, hubRoute, nil
}

// dialUntilAdmitted keeps trying, since the hub may start late and its name may resolve later still.
func dialUntilAdmitted(at place, s config.Settings) (net.Conn, error) {
	ctx, cancel := within(s.JoinTimeout)
	defer cancel()
	var last error
	for pause := time.Millisecond; ; pause = min(2*pause, time.Second/2) {
		conn, err := dial(ctx, at, s)
		if err == nil {
			return conn, nil
		}
		if errors.Is(err, errWrongToken) || errors.Is(err, errNotWeft) {
			return nil, fmt.Errorf("at %s: %w", s.Rendezvous, err)
		}
		if last == nil || !os.IsTimeout(err) {
			last = err
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return nil, fmt.Errorf("rank 0 did not answer at %s within %v (%w): check WEFT_RENDEZVOUS; %s",
				s.Rendezvous, s.JoinTimeout, last, raiseTimeout)
		}
	}
}

func dial(ctx context.Context, at place, s config.Settings) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", s.Rendezvous)
	if err != nil {
		return nil, err
	}
	deadline, _ := ctx.Deadline()
	if err = conn.SetDeadline(deadline); err == nil {
		err = respond(conn, s.Token, at.rank, at.size)
	}
	if err == nil {
		err = conn.SetDeadline(time.Time{})
	}
	if err != nil {
		conn.Close()
		return nil, err
	}
	return conn, nil
}

// receive returns the hub's next message, or the reason for which the hub has given up.
func (c *caller) receive() ([]byte, error) {
	if c.timeout > 0 {
		_ = c.conn.SetDeadline(time.Now().Add(c.timeout + verdictDelay)) // if closed, the read says so
	}
	outcome, err := readFrame(c.frames, maxFrame+12*c.size) // a charter has at most 12 bytes a rank
	if os.IsTimeout(err) {
		return nil, fmt.Errorf("rank 0 was silent for %v: %s", c.timeout, raiseTimeout)
	}
	if err != nil {
		return nil, fmt.Errorf("rank 0 ended during start-up (%w)", err)
	}
	return unpack(outcome)
}

func (c *caller) agree(r round, offer []byte, _ func([][]byte) []byte) ([]byte, error) {
	// If the hub has hung up, its reason is waiting to be read.
	_, _ = c.conn.Write(appendFrame(nil, offer))
	verdict, err := c.receive()
	if r != cards {
		return verdict, err
	}
	defer c.conn.Close()
	c.deck = make(deck, c.size)
	for rank := 0; rank < c.size && err == nil; rank++ {
		c.deck[rank], err = c.receive()
	}
	return verdict, err
}

func (c *caller) close(bool) error {
	c.conn.Close()
	return nil
}
