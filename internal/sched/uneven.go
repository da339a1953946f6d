package sched

// uneven adds a collective whose blocks are separate buffers. Only the two ends of a transfer know
// its length, so every block travels as one message, even an empty one.
func (b *builder) uneven(a Algorithm, g group, call Call, lengths []int) {
	dst, src := Ref{Dst, 0, Whole}, Ref{Src, 0, Whole}
	dsts := func(rank int) Ref { return Ref{DstOf(rank), 0, Whole} }
	srcs := func(rank int) Ref { return Ref{SrcOf(rank), 0, Whole} }
	switch call.Kind {
	case Gatherv:
		b.gatherTree(g, dsts, src, g.tree(call.Root, g.radix(direct)))
	case Scatterv:
		b.scatterTree(g, dst, srcs, g.tree(call.Root, g.radix(direct)))
	case Allgatherv:
		if a == packed {
			b.allgatherPacked(g, lengths)
			return
		}
		own := dsts(g.me)
		b.copy(own, src) // before any Send reads it, since own may be src
		if a == ring {
			b.allgatherRing(g, dsts, own)
		} else {
			b.allgatherDirect(g, dsts, own)
		}
	case Alltoallv:
		pace := b.throttle
		if a == direct {
			pace = func() {}
		}
		b.exchangeAll(g, dsts, srcs, pace)
		b.copy(dsts(g.me), srcs(g.me))
		b.wait()
	}
}

// allgatherPacked runs the table's Allgather in Scratch and copies the blocks out.
func (b *builder) allgatherPacked(g group, lengths []int) {
	all := b.allocBlocks(g.size, func(rank int) int { return lengths[rank] })
	b.allgather(auto, g, all, Ref{Src, 0, lengths[g.me]})
	for rank, length := range lengths {
		b.copy(Ref{DstOf(rank), 0, length}, all(rank))
	}
}
