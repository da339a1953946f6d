package sched

import "slices"

// reduce combines the members' src in the root's dst. Other members do not touch dst.
func (b *builder) reduce(a Algorithm, g group, dst, src Ref, root int) {
	defer b.release(b.used)
	switch a = b.resolve(a, Reduce, g, src.Length); a {
	case chain:
		b.reduceChain(g, dst, src, root)
	case halving, pairwise:
		b.inPasses(b.scatterPasses(a, g, src.Length), dst, src, func(dst, src Ref) { b.reduceGather(a, g, dst, src, root) })
	case twoLevel:
		b.inPasses(b.passes(src.Length, 1), dst, src, func(dst, src Ref) { b.reduceTwoLevel(g, dst, src, root) })
	default:
		t := g.tree(root, g.radix(a))
		children := max(min(g.radix(a), g.size)-1, 1)
		b.inPasses(b.passes(children*src.Length, children), dst, src, func(dst, src Ref) { b.reduceTree(g, dst, src, t) })
	}
}

// reduceTree combines up a k-nomial tree, in order for any root. The direct tree folds from the left.
// Cost: ⌈log_k p⌉(α + (k-1)n(β+γ)).
func (b *builder) reduceTree(g group, dst, src Ref, t tree) {
	if t.parent >= 0 && len(t.levels) > 0 {
		dst = b.alloc(src.Length)
	}
	sum, mark := src, b.used
	for _, level := range slices.Backward(t.levels) {
		own := slices.IndexFunc(level, func(sub branch) bool { return sub.head == g.me })
		f := b.folding(dst, sum, len(level), own)
		for i, child := range level {
			if i != own {
				b.throttle()
				b.recv(g, child.head, f.operands[i])
			}
		}
		b.fold(f)
		b.release(mark)
		sum = dst
	}
	if t.parent >= 0 {
		b.send(g, t.parent, sum)
		b.wait()
	} else {
		b.copy(dst, sum)
	}
}

// reduceGather is a reduce-scatter and then a gather (Rabenseifner, 2004).
// Cost: 2 lg p·α + n(2β+γ) by halving; pairwise, 2(p-1) overlapping α.
func (b *builder) reduceGather(a Algorithm, g group, dst, src Ref, root int) {
	parts := b.split(dst, g.size)
	own := parts(g.me)
	if g.me != root {
		own = b.alloc(own.Length)
	}
	b.reduceScatterOnce(a, g, own, b.split(src, g.size))
	if a == halving {
		b.gather(binomial, g, parts, own, root)
	} else {
		b.gather(direct, g, parts, own, root)
	}
}

// reducePair pipelines the other member's segments to the root, which combines each while the next
// arrives. Cost: s(α + nβ/s) + nγ/s.
func (b *builder) reducePair(g group, dst, src Ref, root int) {
	count := b.segments(src.Length, 1)
	dsts, srcs := b.split(dst, count), b.split(src, count)
	if g.me != root {
		b.pipeline(count, func(int) {}, func(i int) { b.send(g, root, srcs(i)) })
		return
	}
	incoming := dsts
	if dst == src {
		buffer := b.alternating(srcs(0).Length)
		incoming = func(i int) Ref { return buffer(i, srcs(i).Length) }
	}
	b.pipeline(count, func(i int) { b.recv(g, 1-root, incoming(i)) }, func(i int) {
		var operands [2]Ref
		operands[root], operands[1-root] = srcs(i), incoming(i)
		b.combine(dsts(i), operands[0], operands[1])
	})
}

// reduceChain pipelines s segments along a chain, folding from the left, and its last member sends
// the result on. So that the order does not depend on the root, neither does the chain.
// Cost: (p + s - 1)(α + n(β+γ)/s).
func (b *builder) reduceChain(g group, dst, src Ref, root int) {
	if g.size == 2 {
		b.reducePair(g, dst, src, root)
		return
	}
	if !b.ordered && g.topo != nil {
		root = int(g.topo.hosts.position[root])
		g, _ = g.tour(0)
	}
	last := g.size - 1
	count := b.segments(src.Length, last)
	dsts, srcs := b.split(dst, count), b.split(src, count)
	if g.me == root && root == last {
		b.scanChain(Scan, g, dst, src)
		return
	}

	// A root inside the chain takes each result at the time it is due, or the chain would block.
	results := 0
	takeResults := func(upTo int) {
		for ; g.me == root && results < upTo; results++ {
			b.throttle()
			b.recv(g, last, dsts(results))
		}
	}
	next := g.me + 1
	if g.me == last {
		next = root
	}
	buffer := b.alternating(srcs(0).Length)
	b.pipeline(count, func(i int) {
		if g.me > 0 {
			b.recv(g, g.me-1, buffer(i, srcs(i).Length))
		}
	}, func(i int) {
		sum := srcs(i)
		if g.me > 0 {
			sum = buffer(i, sum.Length)
			b.combine(sum, sum, srcs(i))
		}
		b.send(g, next, sum)
		takeResults(i + 1 - (last - root))
	})
	takeResults(count)
}

// reduceTwoLevel reduces on each host, then among the hosts' leaders.
func (b *builder) reduceTwoLevel(g group, dst, src Ref, root int) {
	h := g.topo.levels(b.ordered).under(root, g.me)
	sum := src
	if h.local.size > 1 {
		sum = dst
		if h.leads && g.me != root {
			sum = b.alloc(src.Length)
		}
		b.reduce(auto, h.local, sum, src, h.leader)
	}
	if h.leads {
		b.reduce(auto, h.leaders, dst, sum, h.root)
	}
}
