package sched

// alltoall sends block i of src to member i. The blocks are equal and lie end to end, and dst may be
// src. Costs are for n bytes in all.
func (b *builder) alltoall(a Algorithm, g group, dst, src blocks) {
	defer b.release(b.used)
	switch b.resolve(a, Alltoall, g, src.span(0, g.size).Length) {
	case bruck:
		b.alltoallBruck(g, dst, src)
	case direct:
		b.alltoallDirect(g, dst, src)
	case lanes:
		b.alltoallLanes(g, dst, src)
	default:
		count := b.passes(src(0).Length, 1)
		for i := range count {
			b.alltoallPairwise(g, b.pieces(dst, count, i), b.pieces(src, count, i))
		}
	}
}

// exchangeAll starts a send to and a receive from every other member, beginning with different ones
// on each so that none is swamped. It calls pace between pairs, and leaves the last in flight.
func (b *builder) exchangeAll(g group, dst, src blocks, pace func()) {
	for d := 1; d < g.size; d++ {
		pace()
		b.recv(g, g.before(d), dst(g.before(d)))
		b.send(g, g.after(d), src(g.after(d)))
	}
}

// alltoallDirect starts every transfer at once, which suits datagrams (Mamidala et al., 2007).
// Cost: (p-1)α + nβ, with the α overlapping.
func (b *builder) alltoallDirect(g group, dst, src blocks) {
	out := src
	if all := src.span(0, g.size); dst(0) == src(0) && g.size > 1 {
		saved := b.alloc(all.Length)
		b.copy(saved, all)
		out = src.movedTo(saved, 0)
	}
	b.exchangeAll(g, dst, out, func() {})
	b.copy(dst(g.me), src(g.me))
	b.wait()
}

// alltoallPairwise swaps blocks with the two members at each distance in turn, a few distances at a
// time. In place it needs Scratch only for the blocks in flight. Cost: (p-1)α + nβ.
func (b *builder) alltoallPairwise(g group, dst, src blocks) {
	mark := b.used
	for d := 1; 2*d <= g.size; d++ {
		if b.inFlight >= maxInFlight || b.used-mark >= passBytes {
			b.release(mark)
		}
		peers := []int{g.after(d), g.before(d)}
		if 2*d == g.size {
			peers = peers[:1]
		}
		for _, peer := range peers {
			out := src(peer)
			if out == dst(peer) {
				out = b.alloc(out.Length)
				b.copy(out, src(peer))
			}
			b.recv(g, peer, dst(peer))
			b.send(g, peer, out)
		}
	}
	b.copy(dst(g.me), src(g.me))
	b.release(mark)
}

// alltoallBruck routes each block by the binary digits of its distance (Bruck et al., 1997). It needs
// 2n bytes of Scratch. Cost: lg p·(α + nβ/2).
func (b *builder) alltoallBruck(g group, dst, src blocks) {
	length := src(0).Length
	work := b.alloc(g.size * length)
	byDistance := equalBlocks(work, length)
	for _, r := range src.arc(g.me, g.size, g.size) {
		b.copy(work.slice(0, r.Length), r)
		work = work.slice(r.Length, work.Length-r.Length)
	}
	out, in := b.alloc(g.size/2*length), b.alloc(g.size/2*length)
	for bit := 1; bit < g.size; bit *= 2 {
		// travelling visits the runs of blocks that move in this round, and returns their length.
		travelling := func(visit func(run Ref, offset int)) (total int) {
			for lo := bit; lo < g.size; lo += 2 * bit {
				run := byDistance.span(lo, min(lo+bit, g.size))
				visit(run, total)
				total += run.Length
			}
			return total
		}
		total := travelling(func(run Ref, offset int) { b.copy(out.slice(offset, run.Length), run) })
		b.recv(g, g.before(bit), in.slice(0, total))
		b.send(g, g.after(bit), out.slice(0, total))
		b.wait()
		travelling(func(run Ref, offset int) { b.copy(run, in.slice(offset, run.Length)) })
	}
	for d := range g.size {
		b.copy(dst(g.before(d)), byDistance(d))
	}
}

// alltoallLanes first hands each block to the local rank in its destination's lane, then exchanges
// along the lanes. A rank thus talks to one rank of each other host, in fewer and longer messages.
// It needs 2n bytes of Scratch, beyond what its levels need.
func (b *builder) alltoallLanes(g group, dst, src blocks) {
	hosts := &g.topo.hosts
	local, lane := hosts.local(g.me), hosts.lane(g.me)
	length := src(0).Length
	out, in := b.alloc(g.size*length), b.alloc(g.size*length)
	outs, ins := equalBlocks(out, length), equalBlocks(in, length)
	transposed := func(i int) int { return i%local.size*lane.size + i/local.size }

	for i := range g.size {
		b.copy(outs(transposed(i)), src(hosts.at(i)))
	}
	b.alltoall(auto, local, equalBlocks(in, lane.size*length), equalBlocks(out, lane.size*length))
	for i := range g.size {
		b.copy(outs(i), ins(transposed(i)))
	}
	if g.topo.consecutive() {
		b.alltoall(auto, lane, hosts.spans(dst), hosts.spans(outs))
		return
	}
	b.alltoall(auto, lane, hosts.spans(ins), hosts.spans(outs))
	for i := range g.size {
		b.copy(dst(hosts.at(i)), ins(i))
	}
}
