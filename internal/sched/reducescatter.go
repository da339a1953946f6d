package sched

// reduceScatter combines block i of every member's src in member i's dst, which may be that block.
// The blocks lie end to end. Costs are for n bytes in all.
func (b *builder) reduceScatter(a Algorithm, g group, dst Ref, src blocks) {
	defer b.release(b.used)
	all := src.span(0, g.size)
	switch a = b.resolve(a, ReduceScatter, g, all.Length); a {
	case halving:
		b.reduceScatterOnce(a, g, dst, src)
	case ring, pairwise:
		count := b.scatterPasses(a, g, all.Length)
		for i := range count {
			b.reduceScatterOnce(a, g, b.split(dst, count)(i), b.pieces(src, count, i))
		}
	case twoLevel:
		b.reduceScatterTwoLevel(g, dst, src)
	default:
		sum := all
		if g.me == 0 {
			sum = b.alloc(all.Length)
		}
		b.reduce(a, g, sum, all, 0)
		b.scatter(a, g, dst, src.movedTo(sum, 0), 0)
	}
}

// scatterPasses returns the number of passes for a reduce-scatter of this many bytes in all.
func (b *builder) scatterPasses(a Algorithm, g group, bytes int) int {
	switch a {
	case ring:
		return b.passes(bytes/g.size, 1)
	case pairwise:
		return b.passes(bytes, g.size)
	default:
		return b.passes(bytes, 1)
	}
}

// reduceScatterOnce is one pass of a flat algorithm.
func (b *builder) reduceScatterOnce(a Algorithm, g group, dst Ref, src blocks) {
	defer b.release(b.used)
	switch {
	case a == pairwise || g.size == 1:
		b.reduceScatterPairwise(g, dst, src)
	case a == ring:
		b.reduceScatterRing(g, dst, src)
	default:
		b.reduceScatterHalving(g, dst, src)
	}
}

// reduceScatterPairwise sends each block straight to its owner, which folds them from the left.
// Cost: (p-1)α + n(β+γ), with the α overlapping.
func (b *builder) reduceScatterPairwise(g group, dst Ref, src blocks) {
	f := b.folding(dst, src(g.me), g.size, g.me)
	b.exchangeAll(g, func(i int) Ref { return f.operands[i] }, src, b.throttle)
	b.fold(f)
}

// reduceScatterRing passes each block's sum round a ring that ends at its owner. It does not keep
// order. Cost: (p-1)α + n(β+γ).
func (b *builder) reduceScatterRing(g group, dst Ref, src blocks) {
	own, longest := src(g.me), 0
	for i := range g.size {
		longest = max(longest, src(i).Length)
	}
	g, member := g.tour(0)
	buffer := b.alternating(longest)
	out := src(member(g.before(1)))
	for d := 2; d <= g.size; d++ {
		block := src(member(g.before(d)))
		in := dst
		if d < g.size || dst == own {
			in = buffer(d, block.Length)
		}
		b.recv(g, g.before(1), in)
		b.send(g, g.after(1), out)
		b.wait()
		if out = in; d == g.size {
			out = dst
		}
		b.combine(out, in, block)
	}
}

// reduceScatterHalving is recursive halving on a circulant graph (Träff, 2024), which loses nothing
// when p is not a power of two. Each member holds sums for an arc of blocks starting at its own, and
// in each round hands the far half on. It does not keep order. Cost: lg p·α + n(β+γ).
func (b *builder) reduceScatterHalving(g group, dst Ref, src blocks) {
	arcLength := func(count int) (length int) {
		for _, r := range src.arc(g.me, count, g.size) {
			length += r.Length
		}
		return length
	}
	keep, moved := (g.size+1)/2, g.size/2
	sums := b.alloc(arcLength(keep))
	target := func(offset, length int) Ref {
		if keep == 1 {
			return dst
		}
		return sums.slice(offset, length)
	}

	// The first round reads src, where an arc may wrap.
	mine, offset := src.arc(g.me, moved, g.size), 0
	for _, r := range mine {
		b.recv(g, g.before(keep), sums.slice(offset, r.Length))
		offset += r.Length
	}
	for _, r := range src.arc(g.after(keep), moved, g.size) {
		b.send(g, g.after(keep), r)
	}
	if keep > moved {
		b.copy(sums.slice(offset, sums.Length-offset), src(g.after(moved)))
	}
	b.wait()
	offset = 0
	for _, r := range mine {
		b.combine(target(offset, r.Length), sums.slice(offset, r.Length), r)
		offset += r.Length
	}

	for mark := b.used; keep > 1; b.release(mark) {
		held := arcLength(keep)
		keep, moved = (keep+1)/2, keep/2
		in, kept := b.alloc(arcLength(moved)), arcLength(keep)
		b.recv(g, g.before(keep), in)
		b.send(g, g.after(keep), sums.slice(kept, held-kept))
		b.wait()
		b.combine(target(0, in.Length), sums.slice(0, in.Length), in)
	}
}

// reduceScatterTwoLevel reduces everything on each run of ranks, reduce-scatters among their leaders
// and scatters on each run. A leader needs n bytes of Scratch.
func (b *builder) reduceScatterTwoLevel(g group, dst Ref, src blocks) {
	runs := &g.topo.runs
	h := runs.under(0, g.me)
	all := src.span(0, g.size)
	sum := all
	if h.leads {
		sum = b.alloc(all.Length)
	}
	b.reduce(auto, h.local, sum, all, h.leader)
	sums := src.movedTo(sum, 0)
	if h.leads {
		spans := runs.spans(sums)
		b.reduceScatter(auto, h.leaders, spans(h.leaders.me), spans)
	}
	b.scatter(auto, h.local, dst, sums.from(runs.first(h.leaders.me)), h.leader)
}
