package host

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// maxStrangers bounds the connections that have proved nothing, beyond one for each member.
const maxStrangers = 32

// After a failure the hub stays this long, so that members still on their way learn the reason. A death
// must be reported promptly; any other reason comes with a cure that is worth a wait.
const (
	lingerAfterDeath = time.Second
	lingerAfterError = 10 * time.Second
)

// A hub is the meeting as the first member sees it. A goroutine for each connection posts events, and
// the goroutine in Join handles them.
type hub struct {
	invitation
	group    *Group
	listener *net.UnixListener
	spokes   []link // by index; a spoke has no connection until it has proved itself
	events   chan event
	ended    context.Context
	end      context.CancelFunc
	workers  sync.WaitGroup

	mutex    sync.Mutex
	unproven []*net.UnixConn // oldest first
}

// An event is a spoke's next record or its failure. Index 0 is a failure of the hub's own.
type event struct {
	index  int
	from   link
	record record
	err    error
}

func listen(in invitation, g *Group) (meeting, error) {
	listener, err := net.ListenUnix("unixpacket", in.address())
	if errors.Is(err, unix.EADDRINUSE) {
		return nil, fmt.Errorf("another job on this host has the same identity; give each job its own: %w", err)
	} else if err != nil {
		return nil, err
	}
	h := &hub{invitation: in, group: g, listener: listener, spokes: make([]link, len(in.members)), events: make(chan event)}
	h.ended, h.end = context.WithCancel(context.Background())
	h.workers.Go(h.accept)
	return h, nil
}

func (h *hub) accept() {
	for {
		conn, err := h.listener.AcceptUnix()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			h.post(event{err: err})
			time.Sleep(time.Millisecond) // while abort frees descriptors
			continue
		}
		h.mutex.Lock()
		if h.unproven = append(h.unproven, conn); len(h.unproven) > len(h.members)+maxStrangers {
			h.unproven[0].Close() // If that was a member, it dials again.
			h.unproven = h.unproven[1:]
		}
		h.mutex.Unlock()
		h.workers.Go(func() { h.serve(conn) })
	}
}

func (h *hub) serve(conn *net.UnixConn) {
	defer conn.Close()
	defer context.AfterFunc(h.ended, func() { conn.Close() })()
	index, err := h.admit(conn)
	h.mutex.Lock()
	h.unproven = slices.DeleteFunc(h.unproven, func(c *net.UnixConn) bool { return c == conn })
	h.mutex.Unlock()
	for err == nil {
		e := event{index: index, from: link{conn}}
		var records []record
		if records, err = e.from.receive(1); err == nil {
			e.record = records[0]
		}
		e.err = err
		h.post(e)
	}
	if index != 0 { // A member's connection must still carry the reason for a failure.
		<-h.ended.Done()
	}
}

func (h *hub) post(e event) {
	select {
	case h.events <- e:
	case <-h.ended.Done():
		_ = closeAll(e.record.descriptors)
	}
}

func (h *hub) share(own record) ([]record, error) {
	records, err := h.gather(own)
	if err != nil {
		return nil, err
	}
	deadline := time.Now().Add(h.timeout)
	for index := 1; index < len(h.spokes); index++ {
		for batch := range slices.Chunk(records, maxBatch) {
			if err := h.spokes[index].send(batch, deadline); errors.Is(err, os.ErrDeadlineExceeded) {
				return nil, &MemberError{h.members[index], h.reasonSilent()}
			} else if err != nil {
				return nil, err
			}
		}
	}
	return records, nil
}

func (h *hub) gather(own record) ([]record, error) {
	records, heard := make([]record, len(h.members)), make([]bool, len(h.members))
	records[0], heard[0] = own, true
	timeout := time.After(h.timeout)
	for range len(h.members) - 1 {
		select {
		case <-timeout:
			return nil, &MemberError{h.members[slices.Index(heard, false)], h.reasonSilent()}
		case e := <-h.events:
			h.group.adopt(e.record.descriptors...)
			if known := h.spokes[e.index]; known.UnixConn != nil && known != e.from {
				failure := &MemberError{h.members[e.index], "two processes have its number"}
				e.from.sendFailure(failure)
				return nil, failure
			}
			h.spokes[e.index] = e.from
			if isHangUp(e.err) {
				return nil, &MemberError{h.members[e.index], reasonGone}
			} else if e.err != nil {
				return nil, h.blame(0, e.err)
			}
			records[e.index], heard[e.index] = e.record, true
		}
	}
	return records, nil
}

func (h *hub) abort(failure *MemberError) {
	awaited := 0
	for _, spoke := range h.spokes[1:] {
		if spoke.UnixConn == nil {
			awaited++
			continue
		}
		spoke.sendFailure(failure)
		spoke.Close()
	}
	linger := lingerAfterError
	if failure.Reason == reasonGone || failure.Reason == h.reasonSilent() {
		linger = lingerAfterDeath
	}
	for timeout := time.After(min(linger, h.timeout)); awaited > 0; {
		select {
		case <-timeout:
			return
		case e := <-h.events:
			_ = closeAll(e.record.descriptors)
			if e.index != 0 && h.spokes[e.index].UnixConn == nil {
				h.spokes[e.index] = e.from
				e.from.sendFailure(failure)
				e.from.Close()
				awaited--
			}
		}
	}
}

func (h *hub) close() {
	h.end()
	h.listener.Close()
	h.workers.Wait()
}
