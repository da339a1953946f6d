package hybrid

import (
	"slices"
	"time"
)

// signal is a message between two hybrid transports. Signals go over UD, and so arrive in order.
type signal uint8

const (
	none    signal = iota
	ask            // for a link; two that cross grant each other
	grant          // answers ask
	refuse         // answers ask
	release        // all that I sent over RC has arrived, and I send no more; answered in kind
)

// stage is how far a link has come. Each passes through them in order, but may skip to draining.
type stage uint8

const (
	asking     stage = iota
	connecting       // messages still go over UD
	fencing          // messages wait, until those over UD have arrived
	direct           // messages go over RC
	draining         // messages wait, until those over RC have arrived
	released         // messages go over UD, and we wait for the peer's release
)

// link is one of the places for an RC connection.
type link struct {
	usedAt       time.Duration
	stage        stage
	owed         signal
	peerReleased bool
}

func (t *Transport) addLink(id int, stage stage, owed signal) {
	t.links[id], t.peers[id].linked = &link{usedAt: t.now, stage: stage, owed: owed}, true
	t.schedule(id)
}

func (t *Transport) removeLink(id int) {
	delete(t.links, id)
	t.peers[id].linked = false
}

func (t *Transport) schedule(id int) {
	if p := &t.peers[id]; !p.changing {
		p.changing = true
		t.changing = append(t.changing, id)
	}
}

func (t *Transport) hear(id int, s signal) {
	l := t.links[id]
	switch {
	case l == nil && s == ask && t.makeRoom():
		t.addLink(id, connecting, grant)
	case l == nil:
		t.peers[id].refusal = t.peers[id].refusal || s == ask
	case l.stage == asking && s == refuse:
		t.removeLink(id)
	case l.stage == asking:
		l.stage = connecting
	case s == release:
		l.stage, l.peerReleased = max(l.stage, draining), true
	}
	t.schedule(id)
	t.advance(id) // at once: the next signal may ask for a new link, and must find the old one gone
}

func (t *Transport) advanceAll() {
	t.changing = slices.DeleteFunc(t.changing, func(id int) bool {
		t.advance(id)
		p, l := &t.peers[id], t.links[id]
		p.changing = p.refusal || l != nil && l.stage != direct
		return !p.changing
	})
}

// advance takes a peer's link as far as it can go now, and reports whether a message may start.
func (t *Transport) advance(id int) bool {
	p, l := &t.peers[id], t.links[id]
	if p.refusal {
		if !t.tell(id, refuse) {
			return false
		}
		p.refusal = false
	}
	for l != nil {
		if l.owed != none {
			if !t.tell(id, l.owed) {
				return false
			}
			l.owed = none
		}
		switch l.stage {
		case asking, direct:
			return true
		case connecting:
			// An earlier connection may still be closing, and ignore all but the last of these calls.
			if t.rc.Connect(id); !t.rc.Connected(id) {
				return true
			}
		case fencing:
			if p.partial || !t.ud.Delivered(id) {
				return false
			}
			p.onRC, l.usedAt, t.worked = true, t.now, true
		case draining:
			if p.onRC && (p.partial || !t.rc.Quiet(id)) {
				return false
			}
			p.onRC, l.owed, t.worked = false, release, true
		case released:
			if l.peerReleased {
				t.removeLink(id)
				t.rc.Disconnect(id)
			}
			return true
		}
		l.stage++
	}
	return true
}

// tell sends a signal, unless UD has no room or is in the middle of a message.
func (t *Transport) tell(id int, s signal) bool {
	if t.peers[id].partial {
		return false
	}
	t.signal.Kind = uint8(s)
	_, done := t.ud.Send(id, &t.signal, nil, 0)
	return done
}
