package host

import (
	"errors"
	"fmt"
	"net"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// A spoke is the meeting as a member other than the first sees it.
type spoke struct {
	invitation
	group *Group
	hub   link
}

func dial(in invitation, g *Group) (meeting, error) {
	deadline := time.Now().Add(in.timeout)
	hubSeen := false
	for pause := 20 * time.Microsecond; ; pause = min(pause+pause/4, 20*time.Millisecond) {
		conn, err := net.DialUnix("unixpacket", nil, in.address())
		if err == nil {
			hubSeen = true
			_ = conn.SetDeadline(deadline)
			if err = in.enter(conn, g.Index); err == nil {
				return &spoke{in, g, link{conn}}, nil
			}
			conn.Close()
		}
		// The hub may not be listening yet, or may be turning connections away while strangers crowd it.
		refused := errors.Is(err, unix.ECONNREFUSED)
		switch {
		case refused && hubSeen:
			return nil, &MemberError{in.members[0], reasonGone}
		case time.Now().After(deadline):
			return nil, &MemberError{in.members[0], in.reasonSilent()}
		case !refused && !isHangUp(err) && !errors.Is(err, unix.EAGAIN):
			return nil, err
		}
		// Unlike time.Sleep, this can last less than a millisecond.
		_ = unix.Nanosleep(new(unix.NsecToTimespec(int64(pause))), nil)
	}
}

func (in invitation) reasonSilent() string {
	return fmt.Sprintf("nothing came from it for %v: it is stopped, has exited or is in another network namespace", in.timeout)
}

func (s *spoke) share(own record) ([]record, error) {
	// The hub knows who is missing, so it must time out first.
	deadline := time.Now().Add(s.timeout + 2*time.Second)
	if err := s.hub.send([]record{own}, deadline); err != nil {
		return nil, err
	}
	_ = s.hub.SetReadDeadline(deadline)
	var records []record
	for len(records) < len(s.members) {
		batch, err := s.hub.receive(min(len(s.members)-len(records), maxBatch))
		switch {
		case isHangUp(err):
			return nil, &MemberError{s.members[0], reasonGone}
		case errors.Is(err, os.ErrDeadlineExceeded):
			return nil, &MemberError{s.members[0], s.reasonSilent()}
		case err != nil:
			return nil, err
		}
		for _, r := range batch {
			s.group.adopt(r.descriptors...)
		}
		records = append(records, batch...)
	}
	return records, nil
}

func (s *spoke) abort(failure *MemberError) { s.hub.sendFailure(failure) }

func (s *spoke) close() { s.hub.Close() }
