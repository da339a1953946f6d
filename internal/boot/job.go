// Package boot joins a process to its job. It finds the launcher, settles who is where, and carries
// the cards by which processes then reach each other.
package boot

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"sync"

	"github.com/weft-hpc/weft/internal/config"
)

// maxCard bounds a card, and the text of a failure.
const maxCard = 16 << 10

const raiseTimeout = "if it is merely slow to start, raise WEFT_JOIN_TIMEOUT"

// Job is this process's view of its job.
type Job struct {
	Rank, Size int        // this process's number and the count, ghosts included
	ID         string     // unique, and no secret
	Token      [32]byte   // the job's secret
	Hosts      []int32    // each process's host, numbered by first appearance
	Route      netip.Addr // the local address that routes to the rendezvous, if there is one
	OneMachine bool       // all share a kernel and a network namespace, whatever their WEFT_HOST

	mu        sync.Mutex
	peers     exchange // nil with no launcher, and after Leave
	published bool
	cards     map[int][]byte
}

// An exchange is how processes talk before they have transports.
type exchange interface {
	// agree is collective. Process 0 calls decide with every process's offer, and all return its
	// verdict. An error means that the exchange itself has failed.
	agree(r round, offer []byte, decide func(offers [][]byte) []byte) (verdict []byte, err error)

	// published returns a process's offer in the round of cards, even if others have died since.
	published(rank int) ([]byte, error)

	close(failed bool) error
}

// A round is one of the collective steps of start-up.
type round string

const (
	hellos round = "hello"
	common round = "common"
	cards  round = "card"
)

// Join enters the job that the environment describes, and blocks until all its processes have.
// It then changes the environment, so that this process's children do not take the job for theirs.
func Join(s config.Settings) (*Job, error) {
	at, err := locate(s, os.Getenv)
	if err != nil {
		return nil, err
	}
	defer claimEnvironment()
	return join(s, at)
}

func join(s config.Settings, at place) (*Job, error) {
	j := &Job{Rank: at.rank, Size: at.size, cards: map[int][]byte{}}
	var err error
	secret := "" // the launcher's store is private to the job, so PMI needs none
	switch {
	case at.pmiFD >= 0:
		j.peers, err = connectPMI(at, s.JoinTimeout)
	case at.size == 1:
		return j, j.adopt(newCharter([]int32{0}, true), secret)
	default:
		secret = s.Token
		j.peers, j.Route, err = meet(at, s)
	}
	if err == nil {
		err = j.greet(s, secret)
	}
	if err != nil {
		return nil, fmt.Errorf("joining as rank %d of %d under %s: %w", at.rank, at.size, at.launcher, err)
	}
	return j, nil
}

func (j *Job) greet(s config.Settings, secret string) error {
	hello, err := newHello(s)
	charter, err := j.agree(hellos, hello, cmp.Or(checkDescriptors(j.Size), err), drawCharter)
	if err == nil {
		err = j.adopt(charter, secret)
	}
	if err != nil {
		_ = j.peers.close(false) // it can only repeat err
	}
	return err
}

// agree runs one round. If any process offers a failure, or decide refuses, all get that error.
func (j *Job) agree(r round, offer []byte, failure error, decide func([][]byte) ([]byte, error)) ([]byte, error) {
	verdict, err := j.peers.agree(r, pack(offer, failure), func(outcomes [][]byte) []byte {
		offers, err := unpackAll(outcomes)
		if err != nil {
			return pack(nil, err)
		}
		return pack(decide(offers))
	})
	if err == nil {
		verdict, err = unpack(verdict)
	}
	if err != nil && failure != nil {
		err = sharedFailure{err, failure}
	}
	return verdict, err
}

// Common returns the bits that every process has set. It is collective: all processes call it once,
// before Publish, or none does.
func (j *Job) Common(bits uint32) (uint32, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.peers == nil {
		return bits, nil
	}
	verdict, err := j.agree(common, binary.BigEndian.AppendUint32(nil, bits), nil, func(offers [][]byte) ([]byte, error) {
		for _, offer := range offers {
			if len(offer) != 4 {
				return nil, errMalformed
			}
			bits &= binary.BigEndian.Uint32(offer)
		}
		return binary.BigEndian.AppendUint32(nil, bits), nil
	})
	if err != nil || len(verdict) != 4 {
		j.published = true // start-up has failed everywhere, so Leave need tell nobody
		return 0, cmp.Or(err, errMalformed)
	}
	return binary.BigEndian.Uint32(verdict), nil
}

// Publish offers this process's card, of at most 16 KiB, and blocks until every process has. If any
// passes a failure instead, all get an error that names the lowest such rank and quotes it.
func (j *Job) Publish(card []byte, failure error) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.publish(card, failure)
}

func (j *Job) publish(card []byte, failure error) error {
	if j.published {
		return errors.New("a process publishes only once, before it leaves")
	}
	j.published = true
	if failure == nil && len(card) > maxCard {
		failure = fmt.Errorf("its card of %d bytes is over the limit of %d", len(card), maxCard)
	}
	if j.peers != nil {
		_, failure = j.agree(cards, card, failure, func([][]byte) ([]byte, error) { return nil, nil })
	}
	if failure == nil {
		j.cards[j.Rank] = append([]byte{}, card...)
	}
	return failure
}

// Card returns what a process published, which the caller must not change. The first call for a
// rank may wait for the launcher. Any goroutine may call it.
func (j *Job) Card(rank int) ([]byte, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if card, ok := j.cards[rank]; ok {
		return card, nil
	}
	if rank < 0 || rank >= j.Size {
		return nil, fmt.Errorf("a job of %d has no rank %d", j.Size, rank)
	}
	if _, ok := j.cards[j.Rank]; !ok || j.peers == nil {
		return nil, fmt.Errorf("rank %d's card is to be had only between Publish and Leave", rank)
	}
	card, err := j.peers.published(rank)
	if err == nil {
		card, err = unpack(card)
	}
	if err != nil {
		return nil, fmt.Errorf("fetching rank %d's card: %w", rank, err)
	}
	j.cards[rank] = card
	return card, nil
}

// Leave ends the conversation with the launcher in order, so that it lets the other ranks finish.
// failed says that the job's trouble began in this process, which weft run then blames. Leaving
// before Publish fails the others' Publish. A second call does nothing.
func (j *Job) Leave(failed bool) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.peers == nil {
		return nil
	}
	if !j.published && j.Size > 1 {
		_ = j.publish(nil, errors.New("it left during start-up")) // which comes back as the error
	}
	err := j.peers.close(failed)
	j.peers = nil
	return err
}
