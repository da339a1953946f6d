package boot

import (
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/weft-hpc/weft/internal/pmi"
)

// A store is an exchange through the launcher's key-value store. Only process 0 reads every offer;
// the others make a fixed number of requests.
type store struct {
	place
	client  *pmi.Client
	timeout time.Duration
}

func connectPMI(at place, timeout time.Duration) (exchange, error) {
	client, err := pmi.Connect(at.pmiFD, timeout)
	return &store{at, client, timeout}, err
}

func offerKey(r round, rank int) string { return fmt.Sprintf("weft-%s-%d", r, rank) }

func (s *store) agree(r round, offer []byte, decide func([][]byte) []byte) ([]byte, error) {
	if err := s.client.Put(offerKey(r, s.rank), offer); err != nil {
		return nil, err
	}
	if err := s.barrier(); err != nil {
		return nil, err
	}
	verdictKey := fmt.Sprintf("weft-%s-verdict", r)
	if s.rank == 0 {
		if err := s.client.Put(verdictKey, s.judge(r, decide)); err != nil {
			return nil, err
		}
	}
	if err := s.barrier(); err != nil {
		return nil, err
	}
	return s.client.Get(verdictKey)
}

func (s *store) judge(r round, decide func([][]byte) []byte) []byte {
	offers := make([][]byte, s.size)
	for rank := range offers {
		var err error
		if offers[rank], err = s.client.Get(offerKey(r, rank)); err != nil {
			offers[rank] = pack(nil, err)
		}
	}
	return decide(offers)
}

func (s *store) barrier() error {
	err := s.client.Barrier()
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return fmt.Errorf("some rank did not arrive within %v: %s", s.timeout, raiseTimeout)
	}
	return err
}

func (s *store) published(rank int) ([]byte, error) { return s.client.Get(offerKey(cards, rank)) }

func (s *store) close(failed bool) error { return s.client.Finalize(failed) }
