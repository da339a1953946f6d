package boot

import (
	"fmt"
	"net"
	"net/netip"
	"sync"
	"time"

	"github.com/weft-hpc/weft/internal/config"
)

// A hub is the exchange of process 0 in a rendezvous.
type hub struct {
	deck
	timeout time.Duration
	members []net.Conn // by rank; nil for the hub and for those yet to arrive
	offers  chan offer
	closed  chan struct{}
	closing sync.Once
	readers sync.WaitGroup
}

// An offer is what a member sent, or the end of its connection.
type offer struct {
	rank int
	data []byte
	err  error
}

func openHub(at place, s config.Settings) (exchange, netip.Addr, error) {
	door, err := openDoor(s.Rendezvous, s.Token, at.size)
	if err != nil {
		return nil, netip.Addr{}, err
	}
	h := &hub{timeout: s.JoinTimeout, members: make([]net.Conn, at.size), offers: make(chan offer), closed: make(chan struct{})}
	err = h.assemble(door)
	door.close()
	if err != nil {
		return nil, netip.Addr{}, h.abandon(err)
	}
	var route netip.Addr
	for _, conn := range h.members[1:] {
		if !route.IsValid() || route.IsLoopback() {
			route = localAddress(conn)
		}
	}
	h.broadcast(appendFrame(nil, pack(route.MarshalBinary())))
	return h, route, nil
}

// assemble admits every other rank.
func (h *hub) assemble(d *door) error {
	ctx, cancel := within(h.timeout)
	defer cancel()
	for range len(h.members) - 1 {
		select {
		case v := <-d.visitors:
			if err := h.admit(v); err != nil {
				h.members = append(h.members, v.conn) // so that it hears why
				return err
			}
		case o := <-h.offers:
			return o.failure()
		case <-ctx.Done():
			missing := h.missing(func(rank int) bool { return h.members[rank] == nil })
			return fmt.Errorf("%s did not reach the rendezvous within %v%s: %s", missing, h.timeout, d.trouble(), raiseTimeout)
		}
	}
	return nil
}

func (h *hub) admit(v visitor) error {
	switch size := len(h.members); {
	case v.size != size || v.rank >= size:
		return fmt.Errorf("rank %d expects %d processes but rank 0 expects %d: give all the same WEFT_SIZE", v.rank, v.size, size)
	case v.rank == 0 || h.members[v.rank] != nil:
		return fmt.Errorf("two processes claim rank %d: give each its own WEFT_RANK, and each job its own WEFT_TOKEN", v.rank)
	}
	h.members[v.rank] = v.conn
	h.readers.Go(func() {
		for o := (offer{rank: v.rank}); o.err == nil; {
			o.data, o.err = readFrame(v.conn, maxFrame)
			select {
			case h.offers <- o:
			case <-h.closed:
				return
			}
		}
	})
	return nil
}

// failure explains an offer that is an error, or comes out of turn.
func (o offer) failure() error {
	if o.err == nil {
		return fmt.Errorf("rank %d: %w", o.rank, errMalformed)
	}
	return fmt.Errorf("rank %d ended during start-up (%w)", o.rank, o.err)
}

func (h *hub) missing(absent func(rank int) bool) string {
	var ranks []int
	for rank := 1; rank < len(h.members); rank++ {
		if absent(rank) {
			ranks = append(ranks, rank)
		}
	}
	return nameRanks(ranks)
}

func (h *hub) agree(r round, own []byte, decide func([][]byte) []byte) ([]byte, error) {
	offers, err := h.collect(own)
	if err != nil {
		return nil, h.abandon(err)
	}
	verdict := decide(offers)
	frames := appendFrame(nil, pack(verdict, nil))
	if r == cards {
		defer h.hangUp()
		h.deck = offers
		for _, offer := range offers {
			frames = appendFrame(frames, pack(offer, nil))
		}
	}
	h.broadcast(frames)
	return verdict, nil
}

func (h *hub) collect(own []byte) ([][]byte, error) {
	ctx, cancel := within(h.timeout)
	defer cancel()
	offers := make([][]byte, len(h.members))
	offers[0] = own
	for range len(offers) - 1 {
		select {
		case o := <-h.offers:
			if o.err != nil || offers[o.rank] != nil {
				return nil, o.failure()
			}
			offers[o.rank] = o.data
		case <-ctx.Done():
			missing := h.missing(func(rank int) bool { return offers[rank] == nil })
			return nil, fmt.Errorf("%s did not finish starting within %v: %s", missing, h.timeout, raiseTimeout)
		}
	}
	return offers, nil
}

// broadcast writes to all members at once, so that a stuck one holds up no other. A member that
// cannot be written to is found out by the next round, or else by the transports.
func (h *hub) broadcast(frames []byte) {
	var writers sync.WaitGroup
	for _, conn := range h.members {
		if conn == nil {
			continue
		}
		writers.Go(func() {
			if h.timeout > 0 {
				_ = conn.SetWriteDeadline(time.Now().Add(h.timeout))
			}
			_, _ = conn.Write(frames)
		})
	}
	writers.Wait()
}

// abandon tells the members why there will be no job, and returns that reason.
func (h *hub) abandon(reason error) error {
	h.broadcast(appendFrame(nil, pack(nil, reason)))
	h.hangUp()
	return reason
}

func (h *hub) hangUp() {
	h.closing.Do(func() {
		close(h.closed)
		for _, conn := range h.members {
			if conn != nil {
				conn.Close()
			}
		}
		h.readers.Wait()
	})
}

func (h *hub) close(bool) error {
	h.hangUp()
	return nil
}
