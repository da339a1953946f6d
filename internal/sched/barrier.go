package sched

// The costs in this package are for p members and n bytes: α to start a message, β to move a byte,
// γ to combine one. k is treeRadix, and lg is ⌈log₂⌉.

func (b *builder) barrier(a Algorithm, g group) {
	switch a = b.resolve(a, Barrier, g, 0); a {
	case dissemination:
		b.disseminate(g)
	case twoLevel:
		h := g.topo.hosts.under(0, g.me)
		b.fanIn(knomial, h.local, h.leader)
		if h.leads {
			b.barrier(auto, h.leaders)
		}
		b.bcast(auto, h.local, Ref{}, h.leader)
	default:
		b.fanIn(a, g, 0)
		b.bcast(a, g, Ref{}, 0)
	}
}

// disseminate is the barrier of Hensgen, Finkel and Manber (1988), with k-1 signals a round.
// Cost: ⌈log_k p⌉α.
func (b *builder) disseminate(g group) {
	for stride := 1; stride < g.size; stride *= treeRadix {
		for d := stride; d < min(stride*treeRadix, g.size); d += stride {
			b.recv(g, g.before(d), Ref{})
			b.send(g, g.after(d), Ref{})
		}
		b.wait()
	}
}

// fanIn tells root that all members have arrived, by gathering nothing. Cost: ⌈log_k p⌉α.
func (b *builder) fanIn(a Algorithm, g group, root int) {
	b.gather(a, g, equalBlocks(Ref{}, 0), Ref{}, root)
}
