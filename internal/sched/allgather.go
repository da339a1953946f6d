package sched

// allgather collects each member's src in everyone's dst, whose blocks lie end to end. Costs are for
// n bytes in all. The flat algorithms are those of Thakur, Rabenseifner and Gropp (2005).
func (b *builder) allgather(a Algorithm, g group, dst blocks, src Ref) {
	defer b.release(b.used)
	switch b.resolve(a, Allgather, g, dst.span(0, g.size).Length) {
	case doubling:
		b.allgatherDoubling(g, dst, src)
	case bruck:
		b.allgatherBruck(g, dst, src)
	case ring:
		b.allgatherRing(g, dst, src)
	case twoLevel:
		b.allgatherTwoLevel(g, dst, src)
	default:
		b.allgatherDirect(g, dst, src)
	}
}

// allgatherDoubling swaps ever wider ranges of blocks. Cost: lg p·α + nβ.
func (b *builder) allgatherDoubling(g group, dst blocks, src Ref) {
	b.copy(dst(g.me), src)
	for _, m := range g.mergers() {
		b.recv(g, m.theirs.head, dst.span(m.theirs.lo, m.theirs.hi))
		for _, to := range m.to {
			b.send(g, to, dst.span(m.mine.lo, m.mine.hi))
		}
		b.wait()
	}
}

// allgatherBruck doubles the arc of blocks that each member holds (Bruck et al., 1997). An arc that
// wraps goes as two messages, which saves rotating the data. No member sends more than another,
// whatever p. Cost: lg p·α + nβ.
func (b *builder) allgatherBruck(g group, dst blocks, src Ref) {
	b.copy(dst(g.me), src)
	for held := 1; held < g.size; held *= 2 {
		count := min(held, g.size-held)
		for _, r := range dst.arc(g.after(held), count, g.size) {
			b.recv(g, g.after(held), r)
		}
		for _, r := range dst.arc(g.me, count, g.size) {
			b.send(g, g.before(held), r)
		}
		b.wait()
	}
}

// allgatherRing passes each block round a ring, so that it enters each host once. The blocks may lie
// anywhere. Cost: (p-1)α + nβ.
func (b *builder) allgatherRing(g group, dst blocks, src Ref) {
	own := dst(g.me)
	g, member := g.tour(0)
	if g.size == 1 {
		b.copy(own, src)
	}
	out := src
	for d := 1; d < g.size; d++ {
		in := dst(member(g.before(d)))
		b.recv(g, g.before(1), in)
		b.send(g, g.after(1), out)
		if d == 1 {
			b.copy(own, src)
		}
		b.wait()
		out = in
	}
}

// allgatherDirect sends src to each member in turn. The blocks may lie anywhere.
// Cost: (p-1)α + nβ, with the α overlapping.
func (b *builder) allgatherDirect(g group, dst blocks, src Ref) {
	b.exchangeAll(g, dst, func(int) Ref { return src }, b.throttle)
	b.copy(dst(g.me), src)
	b.wait()
}

// allgatherTwoLevel gathers on each host, allgathers among the leaders and broadcasts on each host.
// Unless each host's ranks are consecutive it works in Scratch, and sorts the blocks at the end.
func (b *builder) allgatherTwoLevel(g group, dst blocks, src Ref) {
	hosts := &g.topo.hosts
	h := hosts.under(0, g.me)
	staged := dst
	if !g.topo.consecutive() {
		staged = b.allocBlocks(g.size, func(i int) int { return dst(hosts.at(i)).Length })
	}
	b.gather(auto, h.local, staged.from(hosts.first(h.leaders.me)), src, h.leader)
	if h.leads {
		spans := hosts.spans(staged)
		b.allgather(auto, h.leaders, spans, spans(h.leaders.me))
	}
	b.bcast(auto, h.local, staged.span(0, g.size), h.leader)
	if !g.topo.consecutive() {
		for i := range g.size {
			b.copy(dst(hosts.at(i)), staged(i))
		}
	}
}

// allocBlocks takes Scratch for count blocks of these lengths, end to end.
func (b *builder) allocBlocks(count int, length func(i int) int) blocks {
	refs := make([]Ref, count)
	for i := range refs {
		refs[i] = b.alloc(length(i))
	}
	return func(i int) Ref { return refs[i] }
}
