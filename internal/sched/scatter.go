package sched

// scatter gives each member's dst its block of the root's src, whose blocks lie end to end.
func (b *builder) scatter(a Algorithm, g group, dst Ref, src blocks, root int) {
	defer b.release(b.used)
	if a = b.resolve(a, Scatter, g, src.span(0, g.size).Length); a == twoLevel {
		b.scatterTwoLevel(g, dst, src, root)
	} else {
		b.scatterTree(g, dst, src, g.tree(root, g.radix(a)))
	}
}

// scatterTree is gatherTree backwards. Cost: ⌈log_k p⌉α + nβ for n bytes in all.
func (b *builder) scatterTree(g group, dst Ref, src blocks, t tree) {
	if t.parent >= 0 && len(t.levels) == 0 {
		b.recv(g, t.parent, dst)
		b.wait()
		return
	}
	if t.parent >= 0 {
		src = src.movedTo(b.alloc(src.span(t.lo, t.hi).Length), t.lo)
	}
	b.scatterDown(g, src, t)
	b.copy(dst, src(g.me))
	b.wait()
}

// scatterDown receives this member's subtree of the blocks and passes on its children's. It leaves
// the last sends in flight.
func (b *builder) scatterDown(g group, all blocks, t tree) {
	b.relay(g, t, func(sub branch) Ref { return all.span(sub.lo, sub.hi) })
}

// scatterTwoLevel scatters among the hosts' leaders, then on each host.
func (b *builder) scatterTwoLevel(g group, dst Ref, src blocks, root int) {
	hosts := &g.topo.hosts
	h := hosts.under(root, g.me)
	staged := b.stage(g, h, src, root)
	if g.me == root && !g.topo.consecutive() {
		for i := range g.size {
			b.copy(staged(i), src(hosts.at(i)))
		}
	}
	if h.leads {
		spans := hosts.spans(staged)
		b.scatter(auto, h.leaders, spans(h.leaders.me), spans, h.root)
	}
	b.scatter(auto, h.local, dst, staged.from(hosts.first(h.leaders.me)), h.leader)
}
