package sched

import "slices"

// gather collects each member's src in the root's dst, whose blocks lie end to end.
func (b *builder) gather(a Algorithm, g group, dst blocks, src Ref, root int) {
	defer b.release(b.used)
	if a = b.resolve(a, Gather, g, dst.span(0, g.size).Length); a == twoLevel {
		b.gatherTwoLevel(g, dst, src, root)
	} else {
		b.gatherTree(g, dst, src, g.tree(root, g.radix(a)))
	}
}

// gatherTree collects each subtree's blocks at its head. The direct tree has no inner members, and
// so needs neither Scratch nor contiguous blocks. Cost: ⌈log_k p⌉α + nβ for n bytes in all.
func (b *builder) gatherTree(g group, dst blocks, src Ref, t tree) {
	if t.parent >= 0 && len(t.levels) == 0 {
		b.send(g, t.parent, src)
		b.wait()
		return
	}
	if t.parent >= 0 {
		dst = dst.movedTo(b.alloc(dst.span(t.lo, t.hi).Length), t.lo)
	}
	for _, level := range slices.Backward(t.levels) {
		for _, child := range level {
			if child.head != g.me {
				b.throttle()
				b.recv(g, child.head, dst.span(child.lo, child.hi))
			}
		}
	}
	b.copy(dst(g.me), src)
	b.wait()
	if t.parent >= 0 {
		b.send(g, t.parent, dst.span(t.lo, t.hi))
		b.wait()
	}
}

// gatherTwoLevel gathers on each host, then among the hosts' leaders.
func (b *builder) gatherTwoLevel(g group, dst blocks, src Ref, root int) {
	hosts := &g.topo.hosts
	h := hosts.under(root, g.me)
	staged := b.stage(g, h, dst, root)
	b.gather(auto, h.local, staged.from(hosts.first(h.leaders.me)), src, h.leader)
	if h.leads {
		spans := hosts.spans(staged)
		b.gather(auto, h.leaders, spans, spans(h.leaders.me), h.root)
	}
	if g.me == root && !g.topo.consecutive() {
		for i := range g.size {
			b.copy(dst(hosts.at(i)), staged(i))
		}
	}
}

// stage lays out the root's equal blocks host by host, for a two-level Gather or Scatter. The root
// gets room for them all, and each other leader for its host's.
func (b *builder) stage(g group, h hierarchy, all blocks, root int) blocks {
	switch length := all(0).Length; {
	case g.me == root && !g.topo.consecutive():
		return all.movedTo(b.alloc(g.size*length), 0)
	case g.me != root && h.leads:
		return all.movedTo(b.alloc(h.local.size*length), g.topo.hosts.first(h.leaders.me))
	default:
		return all
	}
}
