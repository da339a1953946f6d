package tcp

import (
	"golang.org/x/sys/unix"

	"github.com/weft-hpc/weft/internal/transport"
)

const (
	gatherLimit = 8 << 10  // beyond this, a copy costs more than a share in a system call saves
	bufferSize  = 64 << 10 // the most that is gathered for one peer
	idleBuffers = 64       // kept for reuse; each grows only as large as it has had to
)

// output is the state of sending to a peer.
type output struct {
	gathered []byte // taken and not yet written; nil rather than empty
	listed   bool   // in Transport.dirty
	blocked  bool   // the socket is full
	broken   error  // why writing failed; the loss is reported once the input has been read
}

func (p *peer) writable() bool { return p.conn != nil && !p.blocked }

// Send implements transport.Transport. Its progress counts bytes, the header's first.
func (t *Transport) Send(number int, h *transport.Header, payload []byte, progress int) (int, bool) {
	p := t.peer(number)
	if p.conn == nil && !p.wanted {
		p.wanted = true
		t.seek(p)
	}
	var header [transport.HeaderSize]byte
	h.Encode(header[:])
	total := len(header) + len(payload)
	for progress < total && !p.gone && p.broken == nil {
		head, body := header[min(progress, len(header)):], payload[max(progress-len(header), 0):]
		switch rest := total - progress; {
		case rest <= gatherLimit && len(p.gathered)+rest <= bufferSize:
			t.gather(p, head, body)
			progress = total
		case p.writable():
			n, errno := sendv(p.conn.fd, &[3][]byte{p.gathered, head, body})
			progress += t.wrote(p, n, len(p.gathered)+rest, errno)
		default:
			return progress, false
		}
	}
	return total, true
}

func (t *Transport) gather(p *peer, head, body []byte) {
	if last := len(t.buffers) - 1; p.gathered == nil && last >= 0 {
		p.gathered, t.buffers = t.buffers[last], t.buffers[:last]
	}
	p.gathered = append(append(p.gathered, head...), body...)
	if !p.listed {
		p.listed = true
		t.dirty = append(t.dirty, p)
	}
}

func (t *Transport) releaseBuffer(p *peer) {
	if p.gathered != nil && len(t.buffers) < idleBuffers {
		t.buffers = append(t.buffers, p.gathered[:0])
	}
	p.gathered = nil
}

// Flush implements transport.Transport.
func (t *Transport) Flush() {
	waiting := t.dirty[:0]
	for _, p := range t.dirty {
		if p.gathered != nil && p.writable() {
			n, errno := send(p.conn.fd, p.gathered)
			t.wrote(p, n, len(p.gathered), errno)
		}
		if p.listed = p.gathered != nil; p.listed {
			waiting = append(waiting, p)
		}
	}
	t.dirty = waiting
}

// wrote accounts for a write that began with the gathered bytes, and returns how far it went beyond them.
func (t *Transport) wrote(p *peer, n, offered int, errno unix.Errno) (beyond int) {
	t.stats.Doorbells++
	t.watch(p)
	beyond = max(n-len(p.gathered), 0)
	if errno != 0 && errno != unix.EAGAIN {
		p.broken = errno
		_ = unix.Shutdown(p.conn.fd, unix.SHUT_RDWR) // so that reading ends too, whatever the cause
	}
	if n >= len(p.gathered) || p.broken != nil {
		t.releaseBuffer(p)
	} else {
		p.gathered = p.gathered[:copy(p.gathered, p.gathered[n:])]
	}
	if n < offered {
		p.blocked = true
		t.subscribe(p)
	}
	return beyond
}

func (t *Transport) unblock(p *peer) {
	p.blocked, t.worked = false, true
	t.subscribe(p)
}
