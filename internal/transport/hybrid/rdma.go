package hybrid

import "github.com/weft-hpc/weft/internal/transport"

// Direct implements transport.RDMA: it is true while peer's messages go over RC and will stay there.
func (t *Transport) Direct(peer int) bool {
	return t.peers[peer].onRC && t.links[peer].stage == direct
}

// HasAtomics implements transport.RDMA.
func (t *Transport) HasAtomics() bool { return t.rc.HasAtomics() }

// Expose implements transport.RDMA.
func (t *Transport) Expose(buf []byte, access transport.Access) (transport.Region, error) {
	return t.rc.Expose(buf, access)
}

// Retain implements transport.RDMA.
func (t *Transport) Retain(buf []byte) (transport.Region, error) { return t.rc.Retain(buf) }

// Read implements transport.RDMA.
func (t *Transport) Read(peer int, local []byte, from transport.Remote, done transport.Completion) {
	t.operated(peer, len(local))
	t.rc.Read(peer, local, from, done)
}

// Write implements transport.RDMA.
func (t *Transport) Write(peer int, local []byte, to transport.Remote, done transport.Completion) {
	t.operated(peer, len(local))
	t.rc.Write(peer, local, to, done)
}

// FetchAdd implements transport.RDMA.
func (t *Transport) FetchAdd(peer int, old *uint64, at transport.Remote, add uint64, done transport.Completion) {
	t.operated(peer, 0)
	t.rc.FetchAdd(peer, old, at, add, done)
}

// CompareSwap implements transport.RDMA.
func (t *Transport) CompareSwap(peer int, old *uint64, at transport.Remote, expect, swap uint64, done transport.Completion) {
	t.operated(peer, 0)
	t.rc.CompareSwap(peer, old, at, expect, swap, done)
}

// operated notes an operation. Without a link it makes a connection all the same: a stray.
func (t *Transport) operated(id, bytes int) {
	if id == t.self || t.peers[id].gone {
		return
	}
	if t.used(id, bytes); !t.Direct(id) {
		t.strays[id] = t.now
	}
}

// sweepStrays closes the strays that have been idle, or all that are quiet while there are too many.
func (t *Transport) sweepStrays() {
	if len(t.strays) == 0 || len(t.strays) <= t.policy.strays && t.now < t.sweepAt {
		return
	}
	t.sweepAt = t.now + t.policy.idle/2
	for id, usedAt := range t.strays {
		switch {
		case t.Direct(id):
			delete(t.strays, id)
		case t.peers[id].linked: // which may yet come to nothing
		case (len(t.strays) > t.policy.strays || t.now-usedAt >= t.policy.idle) && t.rc.Quiet(id):
			delete(t.strays, id)
			t.rc.Disconnect(id)
		}
	}
}
