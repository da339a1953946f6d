package hybrid

import "time"

// policy says who gets a link.
type policy struct {
	links  int           // at most
	strays int           // connections without a link, beyond which they are not left to idle
	busy   int           // the heat that earns a link
	idle   time.Duration // after which a link may give way; heat halves as often
}

// The links cover a three-dimensional stencil's 26 neighbours and the trees of any job.
var defaultPolicy = policy{links: 64, strays: 8, busy: 64, idle: time.Second}

// A message adds one to the heat, and one more for so many bytes.
const bytesPerHeat = 16 << 10

// used notes traffic with a peer, and asks for a link if it has become busy.
func (t *Transport) used(id, bytes int) {
	p := &t.peers[id]
	if p.linked {
		t.touch(id)
		return
	}
	epoch := uint16(t.now / t.policy.idle)
	heat := int(p.heat>>(epoch-p.epoch)) + 1 + bytes/bytesPerHeat
	if p.epoch = epoch; heat < t.policy.busy {
		p.heat = uint16(heat)
		return
	}
	p.heat = 0 // if there is no room now, it takes as much traffic again to try again
	if !p.gone && !p.refusal && t.makeRoom() {
		t.addLink(id, asking, ask)
	}
}

func (t *Transport) touch(id int) {
	if l := t.links[id]; l != nil {
		l.usedAt = t.now
	}
}

// makeRoom reports whether another link is allowed. If not, it starts closing the one that has been
// idle longest, for a later attempt to take its place.
func (t *Transport) makeRoom() bool {
	if len(t.links) < t.policy.links {
		return true
	}
	victim, usedAt := -1, t.now-t.policy.idle
	for id, l := range t.links {
		if l.stage == direct && (l.usedAt < usedAt || l.usedAt == usedAt && id > victim) {
			victim, usedAt = id, l.usedAt
		}
	}
	if victim >= 0 {
		t.links[victim].stage = draining
		t.schedule(victim)
	}
	return false
}
