package sched

import (
	"fmt"
	"math/rand/v2"
	"slices"
)

// trial is one collective call, on all ranks.
type trial struct {
	kind     Kind
	hosts    []int32
	tuning   Tuning
	ordered  bool
	root     int
	element  int
	elements int    // in Call.Bytes; the most in an uneven block
	inPlace  uint64 // rank r is in place if bit r%64 is set
	seed     uint64 // of uneven lengths
	lengths  bool   // use BuildUneven
}

func (k Kind) reduces() bool { return Reduce <= k && k <= Exscan }

func (k Kind) perRank() bool {
	return k >= Gatherv || slices.Contains([]Kind{Gather, Scatter, Allgather, Alltoall, ReduceScatter}, k)
}

func pick[T any](rng *rand.Rand, options ...T) T { return options[rng.IntN(len(options))] }

// randomHosts places ranks on one host, on one each, in blocks, cyclically, in ragged blocks or anywhere.
func randomHosts(rng *rand.Rand, size int) []int32 {
	width := 1 + rng.IntN(min(size, 40))
	for rng.IntN(8) > 0 && size%width != 0 {
		width--
	}
	style, ragged := rng.IntN(8), 0
	hosts := make([]int32, size)
	for rank := range hosts {
		if rng.IntN(width) == 0 {
			ragged++
		}
		host := [...]int{0, rank, rank / width, rank / width, rank % width, rank / 2 % width, ragged, rng.IntN(width)}[style]
		hosts[rank] = int32(1000 - 7*host)
	}
	return hosts
}

// randomTrial draws a call. Its few elements may be huge, so that long data costs the checker little.
func randomTrial(rng *rand.Rand, kind Kind, size int) trial {
	c := trial{
		kind:     kind,
		hosts:    randomHosts(rng, size),
		tuning:   Tuning{Datagram: rng.IntN(2) == 0},
		ordered:  kind.reduces() && rng.IntN(2) == 0,
		root:     pick(rng, 0, size-1, rng.IntN(size), rng.IntN(size)),
		element:  pick(rng, 1, 8, 24, 1000, 64*kib, 64*kib, 3*mib),
		elements: pick(rng, 0, 1, 1+rng.IntN(size), size, size+1+rng.IntN(size+8), 1+rng.IntN(40)),
		inPlace:  pick(rng, 0, ^uint64(0), rng.Uint64()),
		seed:     rng.Uint64(),
		lengths:  rng.IntN(4) > 0,
	}
	if kind.perRank() {
		c.elements = pick(rng, 0, 1, 1, 2, 1+rng.IntN(2+64/size))
	}
	if size > 32 && c.element > 64*kib {
		c.element = 32 * kib
	}
	return c
}

// forcedTrial draws calls until the algorithm suits one, or it seems that it suits none of this size.
func forcedTrial(rng *rand.Rand, kind Kind, a Algorithm, size int) (c trial) {
	for range 30 {
		c = randomTrial(rng, kind, size)
		c.tuning.Forced = map[Kind]Algorithm{kind: a}
		c.lengths = c.lengths || a == packed
		if a == auto || c.algorithm() == a {
			break
		}
	}
	return c
}

func (c trial) algorithm() Algorithm { return Choose(c.call(0), NewTopology(c.hosts), c.tuning) }

// count returns the elements in a block.
func (c trial) count(from, to int) int {
	switch c.kind {
	case Gatherv, Allgatherv:
		to = 0
	case Scatterv, Alltoallv:
	default:
		return c.elements
	}
	return int(mix(c.seed+uint64(from<<16+to))) % (c.elements + 1)
}

func (c trial) call(rank int) Call {
	call := Call{Kind: c.kind, Ordered: c.ordered, InPlace: c.inPlace>>(rank%64)&1 == 1, Root: c.root, Element: c.element}
	switch c.kind {
	case Barrier:
		call.Element = 0
	case Gatherv, Scatterv, Alltoallv:
	case Allgatherv:
		for from := range c.hosts {
			call.Bytes += c.count(from, 0) * c.element
		}
	default:
		call.Bytes = c.elements * c.element
	}
	return call
}

func fill(cells []cell, rank, first int) []cell {
	for i := range cells {
		cells[i].value = input(rank, first+i)
	}
	return cells
}

// evenBuffers gives a rank the buffers that its program would pass, and no others.
func (c trial) evenBuffers(rank int, inPlace bool) (dst, src []cell) {
	n, all := c.elements, c.elements*len(c.hosts)
	dstLength, srcLength := n, n
	switch c.kind {
	case Barrier:
		return nil, nil
	case Bcast:
		if dst = make([]cell, n); rank == c.root {
			fill(dst, rank, 0)
		}
		return dst, nil
	case Gather, Allgather:
		dstLength = all
	case Scatter, ReduceScatter:
		srcLength = all
	case Alltoall:
		dstLength, srcLength = all, all
	}
	switch {
	case rank != c.root && c.kind == Scatter:
		return make([]cell, n), nil
	case rank != c.root && (c.kind == Gather || c.kind == Reduce):
		src = make([]cell, n)
	case !inPlace:
		dst, src = make([]cell, dstLength), make([]cell, srcLength)
	case dstLength > srcLength:
		dst = make([]cell, dstLength)
		src = dst[rank*n:][:n]
	case dstLength < srcLength:
		src = make([]cell, srcLength)
		dst = src[rank*n:][:n]
	default:
		dst = make([]cell, dstLength)
		src = dst
	}
	return dst, fill(src, rank, 0)
}

// unevenBuffers is evenBuffers for the uneven collectives. A block for rank r holds elements from r×stride on.
func (c trial) unevenBuffers(rank int, inPlace bool) [][]cell {
	size := len(c.hosts)
	scatters, gathers := c.kind == Scatterv || c.kind == Alltoallv, c.kind != Scatterv
	buffers := make([][]cell, firstBlock)
	src, dst := Src, Dst
	if !scatters {
		buffers[Src] = fill(make([]cell, c.count(rank, 0)), rank, 0)
	}
	if !gathers {
		buffers[Dst] = make([]cell, c.count(c.root, rank))
	}
	if rank != c.root && (c.kind == Gatherv || c.kind == Scatterv) {
		return buffers
	}
	buffers = append(buffers, make([][]cell, 2*size)...)
	arena := make([]cell, 2*size*c.elements)
	take := func(n int) (cells []cell) {
		cells, arena = arena[:n], arena[n:]
		return cells
	}
	for peer := range size {
		if scatters {
			src, buffers[SrcOf(peer)] = SrcOf(rank), fill(take(c.count(rank, peer)), rank, peer*c.elements)
		}
		if gathers {
			dst, buffers[DstOf(peer)] = DstOf(rank), take(c.count(peer, rank))
		}
	}
	if inPlace {
		buffers[dst] = buffers[src]
	}
	return buffers
}

// machine builds every rank's schedule and memory.
func (c trial) machine() *machine {
	topo, call := NewTopology(c.hosts), c.call(0)
	var lengths []int
	if c.kind == Allgatherv && c.lengths {
		for from := range c.hosts {
			lengths = append(lengths, c.count(from, 0)*c.element)
		}
	}
	m := &machine{element: c.element, processes: make([]process, len(c.hosts))}
	for rank := range m.processes {
		p := &m.processes[rank]
		call.InPlace = c.inPlace>>(rank%64)&1 == 1
		p.schedule = BuildUneven(call, lengths, rank, topo, c.tuning)
		if c.kind >= Gatherv {
			p.buffers = c.unevenBuffers(rank, call.InPlace)
		} else {
			p.buffers = make([][]cell, firstBlock)
			p.buffers[Dst], p.buffers[Src] = c.evenBuffers(rank, call.InPlace)
		}
	}
	return m
}

// check runs the call and verifies every rank's result.
func (c trial) check() (*machine, error) {
	m := c.machine()
	if err := m.run(); err != nil {
		return m, err
	}
	switch {
	case c.kind == Barrier:
		return m, checkBarrier(m.processes)
	case c.kind.reduces():
		return m, c.checkReduced(m)
	default:
		return m, c.checkMoved(m)
	}
}

func expect(rank int, cells []cell, from, first int) error {
	for i := range cells {
		if want := input(from, first+i); cells[i].value != want {
			return fmt.Errorf("rank %d has %+v for %+v", rank, cells[i].value, want)
		}
	}
	return nil
}

func (c trial) checkMoved(m *machine) error {
	n := c.elements
	for rank, p := range m.processes {
		first := 0
		if c.kind == Scatter || c.kind == Scatterv || c.kind == Alltoall || c.kind == Alltoallv {
			first = rank * n
		}
		switch {
		case c.kind == Bcast || c.kind == Scatter || c.kind == Scatterv:
			if err := expect(rank, p.buffers[Dst], c.root, first); err != nil {
				return err
			}
		case rank == c.root || c.kind != Gather && c.kind != Gatherv:
			for from := range m.processes {
				var block []cell
				if c.kind >= Gatherv {
					block = p.buffers[DstOf(from)]
				} else {
					block = p.buffers[Dst][from*n:][:n]
				}
				if err := expect(rank, block, from, first); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

func (c trial) checkReduced(m *machine) error {
	size := len(c.hosts)
	folds := []value{neutral, input(0, 0)} // of the first i ranks, from the left
	for rank := 1; rank < size; rank++ {
		folds = append(folds, folds[rank].with(input(rank, 0)))
	}
	leftFold := c.tuning.Forced[c.kind] == auto && slices.Min(c.hosts) == slices.Max(c.hosts)
	for rank, p := range m.processes {
		want, first := folds[size], 0
		switch c.kind {
		case Scan:
			want = folds[rank+1]
		case Exscan:
			want = folds[rank]
		case ReduceScatter:
			first = rank * c.elements
		}
		for i, cell := range p.buffers[Dst] {
			got := cell.value
			if want != neutral {
				want.index = int32(first + i + 1)
			}
			if c.kind == Allreduce && got != m.processes[0].buffers[Dst][i].value {
				return fmt.Errorf("ranks 0 and %d combined element %d differently", rank, i)
			}
			if !leftFold {
				got.tree = want.tree
			}
			if !c.ordered {
				got.first, got.last = want.first, want.last
			}
			if got != want {
				return fmt.Errorf("rank %d has %+v for %+v", rank, cell.value, want)
			}
		}
	}
	return nil
}
