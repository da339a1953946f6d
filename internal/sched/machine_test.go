package sched

import (
	"errors"
	"fmt"
	"math/big"
)

// value stands for one element: which inputs were combined to make it, and how.
type value struct {
	index       int32  // of the element in its source; 0 in memory that nothing has written
	first, last int16  // the ranks combined, in order with no gap; otherwise first is -1
	set         uint32 // a hash of the ranks combined, in any order
	tree        uint32 // a hash of the expression
}

func mix(x uint64) uint32 {
	x = (x ^ x>>31 + 1) * 0x9e3779b97f4a7c15
	return uint32((x ^ x>>29) * 0xbf58476d1ce4e5b9 >> 32)
}

func input(rank, index int) value {
	hash := mix(uint64(rank))
	return value{int32(index + 1), int16(rank), int16(rank), hash, hash}
}

var (
	neutral = value{index: -1}
	garbage = value{index: -2}
)

func (v value) with(w value) value {
	if v.index <= 0 || v.index != w.index {
		return garbage
	}
	sum := value{v.index, v.first, w.last, v.set + w.set, mix(uint64(v.tree)<<32 | uint64(w.tree))}
	if v.last+1 != w.first {
		sum.first = -1
	}
	return sum
}

// cell is an element of memory, and the last rounds (from 1) in which transfers used it.
type cell struct {
	value
	sentIn, receivedIn int32
}

// process is one rank of a machine.
type process struct {
	schedule *Schedule
	buffers  [][]cell // by Buffer; nil where the rank has none
	round    int32    // the number of rounds started
	pending  int
}

// transfer is a Send or Recv that waits for its partner.
type transfer struct {
	cells []cell
	send  bool
	next  *transfer
}

// machine runs all ranks' schedules on symbolic values, with every Send synchronous. Since it rejects
// any step that touches the memory of a transfer in its round, timing cannot change the outcome.
type machine struct {
	element   int
	processes []process
	waiting   map[uint32]*transfer // by sender and receiver
	ready     []int
	work      int // steps run and elements touched
}

func (m *machine) run() error {
	m.waiting = map[uint32]*transfer{}
	for rank := range m.processes {
		p := &m.processes[rank]
		p.buffers[Scratch] = make([]cell, ceilDiv(p.schedule.Scratch, m.element))
		m.ready = append(m.ready, rank)
	}
	for ; len(m.ready) > 0; m.ready = m.ready[1:] {
		if err := m.advance(m.ready[0]); err != nil {
			return err
		}
	}
	for rank, p := range m.processes {
		if p.pending > 0 {
			return fmt.Errorf("deadlock: rank %d is stuck in round %d", rank, p.round-1)
		}
	}
	return nil
}

func (m *machine) advance(rank int) error {
	p := &m.processes[rank]
	for p.pending == 0 && int(p.round) < len(p.schedule.Rounds) {
		p.round++
		for _, step := range p.schedule.Rounds[p.round-1] {
			if err := m.start(rank, step); err != nil {
				return fmt.Errorf("rank %d, round %d, %+v: %w", rank, p.round-1, step, err)
			}
		}
	}
	return nil
}

func (m *machine) start(rank int, step Step) error {
	p := &m.processes[rank]
	to, errTo := m.access(p, step.To, true)
	from, errFrom := m.access(p, step.From, false)
	with, errWith := m.access(p, step.With, false)
	if err := errors.Join(errTo, errFrom, errWith); err != nil {
		return err
	}
	m.work += 8 + len(to) + len(from)
	switch step.Action {
	case Send:
		for i := range from {
			from[i].sentIn = p.round
		}
		return m.meet(rank, step.Peer, transfer{cells: from, send: true})
	case Recv:
		for i := range to {
			to[i].receivedIn = p.round
		}
		return m.meet(rank, step.Peer, transfer{cells: to})
	case Copy:
		if len(to) != len(from) || overlap(to, from) {
			return errors.New("the operands overlap or differ in length")
		}
		move(to, from)
	case Combine:
		if len(to) != len(from) || len(to) != len(with) || overlap(to, from) || overlap(to, with) || overlap(from, with) {
			return errors.New("the operands overlap or differ in length")
		}
		for i := range to {
			to[i].value = from[i].with(with[i].value)
		}
	case Identity:
		for i := range to {
			to[i].value = neutral
		}
	default:
		return errors.New("unknown action")
	}
	return nil
}

func move(to, from []cell) {
	for i := range to {
		to[i].value = from[i].value
	}
}

// overlap reports whether two slices share some cells but do not start together.
func overlap(a, b []cell) bool {
	if len(a) == 0 || len(b) == 0 || &a[:cap(a)][cap(a)-1] != &b[:cap(b)][cap(b)-1] {
		return false
	}
	gap := cap(a) - cap(b)
	return 0 < gap && gap < len(a) || 0 < -gap && -gap < len(b)
}

func (m *machine) access(p *process, r Ref, write bool) ([]cell, error) {
	if r.Length == 0 {
		return nil, nil
	}
	if int(r.Buffer) >= len(p.buffers) || p.buffers[r.Buffer] == nil {
		return nil, errors.New("the rank has no such buffer")
	}
	if write && (r.Buffer == Src || r.Buffer >= firstBlock && (r.Buffer-SrcOf(0))%2 == 0) {
		return nil, errors.New("it writes to a source")
	}
	cells := p.buffers[r.Buffer]
	if r.Length != Whole {
		lo, count := r.Offset/m.element, r.Length/m.element
		if lo*m.element != r.Offset || count*m.element != r.Length || lo < 0 || count < 0 || lo+count > len(cells) {
			return nil, errors.New("it is out of range or cuts an element")
		}
		cells = cells[lo : lo+count]
	}
	for i := range cells {
		if cells[i].receivedIn == p.round || write && cells[i].sentIn == p.round {
			return nil, errors.New("an unfinished transfer uses its memory")
		}
	}
	return cells, nil
}

func (m *machine) meet(rank, peer int, t transfer) error {
	if peer == rank || peer < 0 || peer >= len(m.processes) {
		return errors.New("bad peer")
	}
	key := uint32(peer<<16 | rank)
	if t.send {
		key = uint32(rank<<16 | peer)
	}
	partner := m.waiting[key]
	if partner == nil || partner.send == t.send {
		m.processes[rank].pending++
		queued := t
		if partner == nil {
			m.waiting[key] = &queued
			return nil
		}
		for partner.next != nil {
			partner = partner.next
		}
		partner.next = &queued
		return nil
	}

	if partner.next == nil {
		delete(m.waiting, key)
	} else {
		m.waiting[key] = partner.next
	}
	if len(t.cells) != len(partner.cells) {
		return fmt.Errorf("%d elements meet %d", len(t.cells), len(partner.cells))
	}
	if t.send {
		move(partner.cells, t.cells)
	} else {
		move(t.cells, partner.cells)
	}
	if m.processes[peer].pending--; m.processes[peer].pending == 0 {
		m.ready = append(m.ready, peer)
	}
	return nil
}

// checkBarrier verifies that no rank can finish before all have started, even if no Send waits. It
// runs the schedules with each message carrying the set of ranks that its sender has heard from.
func checkBarrier(processes []process) error {
	size := len(processes)
	heard, rounds := make([]*big.Int, size), make([]int, size)
	sent := make([]bool, size) // whether the current round's sends are out
	mail := map[[2]int][]*big.Int{}
	for rank := range heard {
		heard[rank] = new(big.Int).SetBit(new(big.Int), rank, 1)
	}
	advance := func(rank int) bool {
		round := processes[rank].schedule.Rounds[rounds[rank]]
		progressed, complete := !sent[rank], true
		for _, step := range round {
			if step.Action == Send && !sent[rank] {
				mail[[2]int{rank, step.Peer}] = append(mail[[2]int{rank, step.Peer}], heard[rank])
			} else if step.Action == Recv && len(mail[[2]int{step.Peer, rank}]) == 0 {
				complete = false
			}
		}
		if sent[rank] = !complete; !complete {
			return progressed
		}
		for _, step := range round {
			if pair := [2]int{step.Peer, rank}; step.Action == Recv {
				heard[rank], mail[pair] = new(big.Int).Or(heard[rank], mail[pair][0]), mail[pair][1:]
			}
		}
		rounds[rank]++
		return true
	}
	for busy := true; busy; {
		busy = false
		for rank, p := range processes {
			for rounds[rank] < len(p.schedule.Rounds) && advance(rank) {
				busy = true
			}
		}
	}
	for rank, set := range heard {
		if missing := int(new(big.Int).Not(set).TrailingZeroBits()); missing < size {
			return fmt.Errorf("rank %d can leave before rank %d arrives", rank, missing)
		}
	}
	return nil
}
