package sched

// scan gives each member the combination, in order, of the src of the members before it, and for
// kind Scan its own too. An Exscan does not touch member 0's dst.
func (b *builder) scan(a Algorithm, kind Kind, g group, dst, src Ref) {
	defer b.release(b.used)
	switch b.resolve(a, kind, g, src.Length) {
	case chain:
		b.scanChain(kind, g, dst, src)
	case twoLevel:
		b.inPasses(b.passes(src.Length, 1), dst, src, func(dst, src Ref) { b.scanTwoLevel(kind, g, dst, src) })
	default:
		b.inPasses(b.passes(src.Length, 1), dst, src, func(dst, src Ref) { b.scanDoubling(kind, g, dst, src) })
	}
}

// scanDoubling doubles the range of members that each sum covers (Hillis and Steele, 1986).
// Cost: lg p·(α + n(β+γ)).
func (b *builder) scanDoubling(kind Kind, g group, dst, src Ref) {
	var in Ref
	sum, inclusive := src, dst
	if g.me > 0 {
		in = b.alloc(src.Length)
		if kind == Exscan {
			inclusive = b.alloc(src.Length)
		}
	}
	for d := 1; d < g.size; d *= 2 {
		if g.me >= d {
			b.recv(g, g.me-d, in)
		}
		if g.me+d < g.size {
			b.send(g, g.me+d, sum)
		}
		b.wait()
		if g.me < d {
			continue
		}
		if kind == Scan || g.me+2*d < g.size {
			b.combine(inclusive, in, sum)
			sum = inclusive
		}
		if kind == Exscan && d == 1 {
			b.copy(dst, in)
		} else if kind == Exscan {
			b.combine(dst, in, dst)
		}
	}
	if kind == Scan {
		b.copy(dst, sum)
	}
}

// scanChain pipelines s segments along the members, folding from the left.
// Cost: (p + s - 2)(α + n(β+γ)/s).
func (b *builder) scanChain(kind Kind, g group, dst, src Ref) {
	first, last := g.me == 0, g.me == g.size-1
	count := b.segments(src.Length, g.size-1)
	dsts, srcs := b.split(dst, count), b.split(src, count)
	incoming, outgoing := b.alternating(srcs(0).Length), b.alternating(srcs(0).Length)
	prefix := dsts
	if dst == src && (kind == Scan || !last) {
		prefix = func(i int) Ref { return incoming(i, srcs(i).Length) }
	}
	b.pipeline(count, func(i int) {
		if !first {
			b.recv(g, g.me-1, prefix(i))
		}
	}, func(i int) {
		sum := srcs(i)
		switch {
		case first:
		case kind == Scan:
			sum = dsts(i)
			b.combine(sum, prefix(i), srcs(i))
		case !last:
			sum = outgoing(0, sum.Length)
			b.combine(sum, prefix(i), srcs(i))
			b.copy(dsts(i), prefix(i))
		}
		if !last {
			b.send(g, g.me+1, sum)
		}
		if kind == Scan {
			b.copy(dsts(i), sum)
		}
	})
}

// scanTwoLevel scans each run of ranks. The last of each then learns the sum of the runs before, and
// broadcasts it for its run to put in front.
func (b *builder) scanTwoLevel(kind Kind, g group, dst, src Ref) {
	runs := &g.topo.runs
	local := runs.local(g.me)
	leader := local.size - 1
	total := dst
	if kind == Exscan && local.me == leader {
		total = b.alloc(src.Length)
		b.copy(total, src)
	}
	b.scan(auto, kind, local, dst, src)

	before := b.alloc(src.Length)
	if local.me == leader {
		if kind == Exscan && leader > 0 {
			b.combine(total, dst, total)
		}
		b.scan(auto, Exscan, runs.across(g.me, func(run int) int { return runs.size(run) - 1 }), before, total)
	}
	if runs.part(g.me) == 0 {
		return
	}
	b.bcast(auto, local, before, leader)
	if kind == Exscan && local.me == 0 {
		b.copy(dst, before)
	} else {
		b.combine(dst, before, dst)
	}
}
