package tcp

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// Noticing a silent host takes three means, none of which needs the peer's process to run:
//
//   - An idle connection has the kernel's keep-alives.
//   - A handshake has TCP_USER_TIMEOUT as well.
//   - A connection with output outstanding sends no keep-alives, and TCP_USER_TIMEOUT would end it
//     merely because a busy peer's window stayed shut. So rounds of the watchdog count its incoming
//     segments instead. A living host sends some even then, however far our own window probes have
//     backed off: they are its keep-alives.
//
// The times below are in tenths of the transport's patience.
const (
	roundTenths   = 1
	idleTenths    = 3 // before the first keep-alive; the others follow a round apart
	keepAlives    = 5 // that may go unanswered
	silenceTenths = 7

	// drainPeriod is how often to look for the last acknowledgements, which cause no event.
	drainPeriod = 2 * time.Millisecond
)

// watchdog is the state of watching connections whose output may be unacknowledged.
type watchdog struct {
	watched   []*peer
	lastRound time.Duration
	nextRound time.Duration
	draining  bool // Drained has said no, and not yet yes
}

// vigil is what the watchdog knows of one connection.
type vigil struct {
	watched  bool
	sampled  bool
	segments uint32
	silence  time.Duration
}

func (t *Transport) tenths(n int) time.Duration { return t.patience / 10 * time.Duration(n) }

func (t *Transport) keepAlive(s *socket) error {
	seconds := func(tenths int) int { return max(1, int(t.tenths(tenths)/time.Second)) }
	return errors.Join(
		unix.SetsockoptInt(s.fd, unix.SOL_SOCKET, unix.SO_KEEPALIVE, 1),
		unix.SetsockoptInt(s.fd, unix.IPPROTO_TCP, unix.TCP_KEEPIDLE, seconds(idleTenths)),
		unix.SetsockoptInt(s.fd, unix.IPPROTO_TCP, unix.TCP_KEEPINTVL, seconds(roundTenths)),
		unix.SetsockoptInt(s.fd, unix.IPPROTO_TCP, unix.TCP_KEEPCNT, keepAlives))
}

// limitSilence gives s one of so many shares of the time for which the kernel may wait for an
// acknowledgement. Zero lifts the limit.
func (t *Transport) limitSilence(s *socket, shares int) error {
	limit := 0
	if shares > 0 {
		limit = int(t.tenths(silenceTenths+roundTenths).Milliseconds()) / shares
	}
	return unix.SetsockoptInt(s.fd, unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT, limit)
}

func (t *Transport) watch(p *peer) {
	if !p.watched {
		p.vigil = vigil{watched: true}
		t.watched = append(t.watched, p)
	}
}

func (t *Transport) makeRound() {
	// While this process was away it read nothing, which may itself have silenced a peer.
	elapsed, longest := t.now-t.lastRound, t.tenths(2*roundTenths)
	t.lastRound, t.nextRound = t.now, t.now+t.tenths(roundTenths)
	t.watched = slices.DeleteFunc(t.watched, func(p *peer) bool {
		p.watched = !p.acknowledged() && t.examine(p, min(elapsed, longest))
		return !p.watched
	})
	for len(t.strangers) > 0 && t.now-t.strangers[0].opened > t.patience {
		t.shedOldest()
	}
}

// examine reports whether p's host still counts as alive.
func (t *Transport) examine(p *peer, elapsed time.Duration) bool {
	info, err := unix.GetsockoptTCPInfo(p.conn.fd, unix.IPPROTO_TCP, unix.TCP_INFO)
	switch {
	case err != nil:
		t.fail(p, fmt.Errorf("reading TCP_INFO: %w", err))
		return false
	case !p.sampled && info.Unacked > 0 && info.Snd_wnd > 0:
		// The silence may have begun while the connection was idle.
		p.silence = time.Duration(min(info.Last_ack_recv, info.Last_data_recv)) * time.Millisecond
	case !p.sampled || info.Segs_in != p.segments:
		p.silence = 0
	default:
		p.silence += elapsed
	}
	p.sampled, p.segments = true, info.Segs_in
	if p.silence >= t.tenths(silenceTenths) {
		t.fail(p, fmt.Errorf("the peer's host has been silent for %v: it is down, or the link is", p.silence.Round(time.Second)))
	}
	return !p.gone
}

// acknowledged reports whether nothing that was written to p is still on its way.
func (p *peer) acknowledged() bool {
	if p.conn == nil || p.broken != nil {
		return true
	}
	outstanding, err := unix.IoctlGetInt(p.conn.fd, unix.SIOCOUTQ)
	return err == nil && outstanding == 0
}

// Drained implements transport.Transport. Written is not enough: a process that exits with input
// unread resets its connections, and their unacknowledged output is lost.
func (t *Transport) Drained() bool {
	t.draining = slices.ContainsFunc(t.dirty, func(p *peer) bool { return p.gathered != nil }) ||
		slices.ContainsFunc(t.watched, func(p *peer) bool { return !p.acknowledged() })
	return !t.draining
}
