package mlx5

import (
	"encoding/binary"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/weft-hpc/weft/offload/internal/card"
	"github.com/weft-hpc/weft/verbs"
)

// The layout of a completion.
const (
	entryBytes     = 64
	entryVendor    = 54 // these two in failed ones only
	entrySyndrome  = 55
	entryLastWord  = 60 // the request's index, a signature, and the opcode above the owner bit
	entryInvalid   = 15
	requesterError = 13
	responderError = 14

	consumerWord, armWord = 0, 1 // of the doorbell record
)

// statuses maps the syndromes of failed completions.
var statuses = map[byte]verbs.Status{
	0x01: verbs.LocalLengthError,
	0x02: verbs.LocalOperationError,
	0x04: verbs.LocalProtectionError,
	0x05: verbs.Flushed,
	0x10: verbs.BadResponse,
	0x11: verbs.LocalAccessError,
	0x12: verbs.RemoteInvalidRequest,
	0x13: verbs.RemoteAccessError,
	0x14: verbs.RemoteOperationError,
	0x15: verbs.RetriesExceeded,
	0x16: verbs.RNRRetriesExceeded,
	0x22: verbs.RemoteAborted,
}

// completionQueue serves one side of one queue pair. It is as deep as that side, whose room comes
// back only by polling, so it never overruns.
type completionQueue struct {
	shared
	card     *Card
	size     uint64
	cookie   uint64
	notify   func()
	progress card.Progress
	lost     atomic.Pointer[error] // events have stopped coming

	// Guarded by the card's mutex. The card ignores an arming that repeats the last one's count.
	armed  bool
	events uint32
}

func (c *Card) newCompletionQueue(size int, notify func()) (*completionQueue, error) {
	memory, err := share(c.device, size*entryBytes)
	if err != nil {
		return nil, err
	}
	cq := &completionQueue{shared: memory, card: c, size: uint64(size), notify: notify}
	for entry := range size {
		cq.memory[entry*entryBytes+entryBytes-1] = entryInvalid<<4 | 1
	}
	in := createCQ.input()
	in.set(cqLogSize, log2(size))
	in.set(cqIgnoreOverrun, 1) // as every known user of WAIT does
	in.set(cqUAR, c.uar)
	in.set(cqEventQueue, c.eq)
	in.set(cqRingValid, 1)
	in.set(cqRingMemory, cq.id)
	in.set(cqRecordValid, 1)
	in.set(cqRecordMemory, cq.id)
	in.set(cqRecordOffset, uint32(cq.record))
	if cq.object, cq.number, err = c.create(createCQ, in); err != nil {
		return nil, errors.Join(err, cq.release())
	}
	c.mu.Lock()
	c.cookie++
	cq.cookie = c.cookie
	c.cqs[cq.cookie] = cq
	c.mu.Unlock()
	if err := c.device.Subscribe(cq.object, cq.cookie); err != nil {
		return nil, errors.Join(err, cq.close())
	}
	return cq, nil
}

func (cq *completionQueue) poll() card.Progress {
	p := &cq.progress
	first := p.Entries
	// Count the entries that are ours, so that one barrier covers them all.
	end := first
	for end-first < cq.size && cq.arrived(end) {
		end++
	}
	if end > first {
		cq.device.Acquire()
		for p.Entries < end {
			entry := cq.memory[cq.offset(p.Entries):][:entryBytes]
			ahead := be.Uint16(entry[entryLastWord:]) - uint16(p.Retired)
			p.Record(p.Retired+uint64(ahead), entryError(entry))
		}
		cq.publish(consumerWord, uint32(end)&completionIndexMask)
	}
	if lost := cq.lost.Load(); lost != nil && p.Err == nil {
		p.Err = fmt.Errorf("reading the card's events: %w", *lost)
	}
	return *p
}

func (cq *completionQueue) offset(index uint64) int { return int(index&(cq.size-1)) * entryBytes }

// arrived reports whether the card has written the entry at index. The owner bit flips on each lap.
func (cq *completionQueue) arrived(index uint64) bool {
	var word [4]byte
	binary.NativeEndian.PutUint32(word[:], atomic.LoadUint32(cq.word(cq.offset(index)+entryLastWord)))
	return word[3]>>4 != entryInvalid && (word[3]&1 != 0) == (index&cq.size != 0)
}

func entryError(entry []byte) error {
	if op := entry[entryBytes-1] >> 4; op != requesterError && op != responderError {
		return nil
	}
	status, known := statuses[entry[entrySyndrome]]
	if !known {
		status = verbs.GeneralError
	}
	return fmt.Errorf("%w (syndrome %#x, vendor syndrome %#x)", status, entry[entrySyndrome], entry[entryVendor])
}

// arm asks for an event once the card is past the entries that we have seen.
func (cq *completionQueue) arm() {
	cq.card.mu.Lock()
	defer cq.card.mu.Unlock()
	if cq.armed {
		return
	}
	cq.armed = true
	request := cq.events&3<<28 | uint32(cq.progress.Entries)&completionIndexMask
	cq.publish(armWord, request)
	cq.device.RingCQ(uint64(request)<<32 | uint64(cq.number))
}

func (cq *completionQueue) close() error {
	cq.card.mu.Lock()
	delete(cq.card.cqs, cq.cookie)
	cq.card.mu.Unlock()
	return cq.release()
}
