package sched

func (b *builder) bcast(a Algorithm, g group, buf Ref, root int) {
	switch a = b.resolve(a, Bcast, g, buf.Length); a {
	case chain:
		b.bcastChain(g, buf, root)
	case scatterAllgather:
		b.bcastScatterAllgather(g, buf, root)
	case twoLevel:
		h := g.topo.hosts.under(root, g.me)
		if h.leads {
			b.bcast(auto, h.leaders, buf, h.root)
		}
		b.bcast(auto, h.local, buf, h.leader)
	default:
		b.bcastTree(g, buf, g.tree(root, g.radix(a)))
	}
}

// bcastTree sends down a k-nomial tree, widest branches first. Cost: ⌈log_k p⌉(α + (k-1)nβ).
func (b *builder) bcastTree(g group, buf Ref, t tree) {
	b.relay(g, t, func(branch) Ref { return buf })
	b.wait()
}

// relay receives this member's data from its parent and sends each child its own, leaving the last
// sends in flight. Long messages go one level at a time, or they would share the link and delay the
// widest branches, which have furthest to go.
func (b *builder) relay(g group, t tree, data func(branch) Ref) {
	if t.parent >= 0 {
		b.recv(g, t.parent, data(t.branch))
		b.wait()
	}
	long := false
	for _, level := range t.levels {
		if long {
			b.wait()
		}
		for _, child := range level {
			if child.head != g.me {
				b.throttle()
				b.send(g, child.head, data(child))
				long = data(child).Length >= minSegment
			}
		}
	}
}

// bcastChain pipelines s segments along a chain, as LibNBC does (Hoefler, Lumsdaine and Rehm, 2007).
// Cost: (p + s - 2)(α + nβ/s).
func (b *builder) bcastChain(g group, buf Ref, root int) {
	g, _ = g.tour(root)
	count := b.segments(buf.Length, max(g.size-2, 0))
	segment := b.split(buf, count)
	b.pipeline(count, func(i int) {
		if g.me > 0 {
			b.recv(g, g.me-1, segment(i))
		}
	}, func(i int) {
		if g.me < g.size-1 {
			b.send(g, g.me+1, segment(i))
		}
	})
}

// bcastScatterAllgather scatters the buffer and allgathers it again (Barnett et al., 1994).
// Cost: 2 lg p·α + 2nβ.
func (b *builder) bcastScatterAllgather(g group, buf Ref, root int) {
	parts := b.split(buf, g.size)
	b.scatterDown(g, parts, g.tree(root, 2))
	b.wait()

	// The root only reads its buffer, so it takes no part in the allgather but to send.
	for _, m := range g.mergers() {
		if g.me != root {
			b.recv(g, m.theirs.head, parts.span(m.theirs.lo, m.theirs.hi))
		}
		for _, to := range m.to {
			if to != root {
				b.send(g, to, parts.span(m.mine.lo, m.mine.hi))
			}
		}
		b.wait()
	}
}
