package sched

// allreduce combines the members' src in everyone's dst. Each element is either combined once and
// copied, or combined by the same tree on every member, so all get the same bits.
func (b *builder) allreduce(a Algorithm, g group, dst, src Ref) {
	defer b.release(b.used)
	switch a = b.resolve(a, Allreduce, g, src.Length); a {
	case doubling:
		b.inPasses(b.passes(src.Length, 1), dst, src, func(dst, src Ref) { b.allreduceDoubling(g, dst, src) })
	case halving, ring, pairwise:
		b.inPasses(b.scatterPasses(a, g, src.Length), dst, src, func(dst, src Ref) { b.allreduceScattered(a, g, dst, src) })
	case twoLevel:
		b.allreduceTwoLevel(g, dst, src)
	case lanes:
		b.allreduceLanes(g, dst, src)
	default:
		b.reduce(a, g, dst, src, 0)
		b.bcast(a, g, dst, 0)
	}
}

// allreduceDoubling swaps the sums of ever wider ranges, and keeps their order.
// Cost: lg p·(α + n(β+γ)).
func (b *builder) allreduceDoubling(g group, dst, src Ref) {
	sum, mark := src, b.used
	for _, m := range g.mergers() {
		f := b.folding(dst, sum, 2, m.side)
		b.recv(g, m.theirs.head, f.operands[1-m.side])
		for _, to := range m.to {
			b.send(g, to, sum)
		}
		b.fold(f)
		b.release(mark)
		sum = dst
	}
	b.copy(dst, sum)
}

// allreduceScattered is a reduce-scatter and then the matching allgather (Rabenseifner, 2004;
// Patarasuk and Yuan, 2009). Cost: n(2β+γ), and 2 lg p·α by halving or else 2(p-1)α.
func (b *builder) allreduceScattered(a Algorithm, g group, dst, src Ref) {
	parts := b.split(dst, g.size)
	b.reduceScatterOnce(a, g, parts(g.me), b.split(src, g.size))
	switch a {
	case halving:
		a = bruck
	case pairwise:
		a = direct
	}
	b.allgather(a, g, parts, parts(g.me))
}

// allreduceTwoLevel reduces on each host, allreduces among the leaders and broadcasts on each host.
func (b *builder) allreduceTwoLevel(g group, dst, src Ref) {
	h := g.topo.levels(b.ordered).under(0, g.me)
	b.reduce(auto, h.local, dst, src, h.leader)
	if h.leads {
		b.allreduce(auto, h.leaders, dst, dst)
	}
	b.bcast(auto, h.local, dst, h.leader)
}

// allreduceLanes reduce-scatters on each host, allreduces each part along its lane and allgathers on
// each host. It sends as much between hosts as allreduceTwoLevel, but all ranks share the work.
func (b *builder) allreduceLanes(g group, dst, src Ref) {
	levels := g.topo.levels(b.ordered)
	local := levels.local(g.me)
	parts := b.split(dst, local.size)
	own := parts(local.me)
	b.reduceScatter(auto, local, own, b.split(src, local.size))
	b.allreduce(auto, levels.lane(g.me), own, own)
	b.allgather(auto, local, parts, own)
}
