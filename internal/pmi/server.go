package pmi

import (
	"fmt"
	"io"
	"sync"
	"time"
)

// ownStore names the Server's key-value store, and so tells a Client whom it is talking to.
const ownStore = "weft-run"

// Server is the launcher's side of one job. Any goroutine may use it.
//
// A connection may carry several sessions in turn, as when a script runs two programs, so a key may
// be written again.
type Server struct {
	mu         sync.Mutex
	values     map[string]string
	departures []Departure
	barrier    *barrier
}

// Departure says how a process left the job.
type Departure struct {
	Time   time.Time // of its finalize; zero if it has sent none
	Failed bool      // it declared a failure of its own
}

type barrier struct {
	absent int
	over   chan struct{}
	broken string // why it cannot complete; set before over is closed
}

func newBarrier(size int) *barrier { return &barrier{absent: size, over: make(chan struct{})} }

// NewServer returns the server for a job of size processes.
func NewServer(size int) *Server {
	return &Server{values: map[string]string{}, departures: make([]Departure, size), barrier: newBarrier(size)}
}

// Serve answers one process until its connection ends or carries something other than PMI. It may
// be held in a barrier until the others arrive or one is Gone.
func (s *Server) Serve(rank int, conn io.ReadWriter) {
	defer s.Gone(rank)
	requests := newReader(conn)
	for {
		request, err := readMessage(requests)
		if err != nil {
			return
		}
		if _, err := io.WriteString(conn, s.answer(rank, request)+"\n"); err != nil {
			return
		}
	}
}

// Gone reports that a process will enter no more barriers. The current one and all later ones fail.
func (s *Server) Gone(rank int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.barrier.broken == "" {
		s.barrier.broken = fmt.Sprintf("rank %d ended during start-up", rank)
		close(s.barrier.over)
	}
}

// Departure reports how a process has left.
func (s *Server) Departure(rank int) Departure {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.departures[rank]
}

func (s *Server) answer(rank int, request message) string {
	if request["cmd"] == "barrier_in" {
		b := s.enterBarrier()
		if <-b.over; b.broken != "" {
			return refuse("barrier_out", b.broken)
		}
		return "cmd=barrier_out rc=0"
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	switch request["cmd"] {
	case "init":
		if request["pmi_version"] != "1" {
			return refuse("response_to_init", "only PMI-1 is served")
		}
		s.departures[rank] = Departure{}
		return "cmd=response_to_init pmi_version=1 pmi_subversion=1 rc=0"
	case "get_maxes":
		return "cmd=maxes rc=0 kvsname_max=256 keylen_max=64 vallen_max=1024"
	case "get_my_kvsname":
		return "cmd=my_kvsname rc=0 kvsname=" + ownStore
	case "put":
		s.values[request["key"]] = request["value"]
		return "cmd=put_result rc=0"
	case "get":
		if value, ok := s.values[request["key"]]; ok {
			return "cmd=get_result rc=0 value=" + value
		}
		return refuse("get_result", "no process has put "+request["key"])
	case "finalize":
		s.departures[rank] = Departure{Time: time.Now(), Failed: request["failed"] == "1"}
		return "cmd=finalize_ack rc=0"
	default:
		return refuse("error", "unknown command "+request["cmd"])
	}
}

func (s *Server) enterBarrier() *barrier {
	s.mu.Lock()
	defer s.mu.Unlock()
	b := s.barrier
	if b.absent--; b.absent == 0 && b.broken == "" {
		close(b.over)
		s.barrier = newBarrier(len(s.departures))
	}
	return b
}
