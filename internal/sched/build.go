package sched

// Build returns rank's schedule for a call. All ranks must pass the same topology and tuning. The
// call must be valid: its root in range, and its length a whole number of elements.
func Build(call Call, rank int, topo *Topology, tuning Tuning) *Schedule {
	return BuildUneven(call, nil, rank, topo, tuning)
}

// NeedsLengths reports whether BuildUneven would give the call a better schedule than Build, as it
// does for a short Allgatherv among many ranks.
func NeedsLengths(call Call, topo *Topology, tuning Tuning) bool {
	return Choose(call, topo, tuning) == packed
}

// BuildUneven is Build for an Allgatherv whose block from rank r has lengths[r] bytes. Either all
// ranks use it for a call or none does. Where NeedsLengths holds, the schedule suits these lengths
// only, and since it sends several blocks as one message, the caller must detect ranks that
// disagree on them.
func BuildUneven(call Call, lengths []int, rank int, topo *Topology, tuning Tuning) *Schedule {
	b := builders.Get().(*builder)
	defer builders.Put(b)
	*b = builder{
		steps:    b.steps[:0],
		ends:     b.ends[:0],
		element:  max(call.Element, 1),
		ordered:  call.Ordered,
		datagram: tuning.Datagram,
		oneHost:  topo.hosts.parts() == 1,
	}
	s := shapeOf(call, topo, tuning)
	s.lengths = lengths != nil
	b.collective(s.choose(tuning.Forced[call.Kind]), topo.world(rank), call, lengths)
	return b.schedule()
}

// collective adds the steps of a call. In place it names the shared memory in one way only, so that
// algorithms see aliasing by comparing Refs.
func (b *builder) collective(a Algorithm, g group, call Call, lengths []int) {
	dst, src := Ref{Dst, 0, call.Bytes}, Ref{Src, 0, call.Bytes}
	dsts, srcs := equalBlocks(dst, call.Bytes), equalBlocks(src, call.Bytes)
	rooted := call.Kind == Gather || call.Kind == Scatter || call.Kind == Reduce
	if call.InPlace && (!rooted || g.me == call.Root) {
		switch call.Kind {
		case Gather, Allgather:
			src = dsts(g.me)
		case Scatter, ReduceScatter:
			dst = srcs(g.me)
			defer b.writeThroughDst(dst)
		default:
			src, srcs = dst, dsts
		}
	}

	switch call.Kind {
	case Barrier:
		b.barrier(a, g)
	case Bcast:
		b.bcast(a, g, dst, call.Root)
	case Gather:
		b.gather(a, g, dsts, src, call.Root)
	case Scatter:
		b.scatter(a, g, dst, srcs, call.Root)
	case Allgather:
		b.allgather(a, g, dsts, src)
	case Alltoall:
		b.alltoall(a, g, dsts, srcs)
	case Reduce:
		b.reduce(a, g, dst, src, call.Root)
	case Allreduce:
		b.allreduce(a, g, dst, src)
	case ReduceScatter:
		b.reduceScatter(a, g, dst, srcs)
	case Scan:
		b.scan(a, Scan, g, dst, src)
	case Exscan:
		b.scan(a, Exscan, g, dst, src)
		if g.me == 0 && dst.Length > 0 {
			b.steps = append(b.steps, Step{Action: Identity, To: dst})
		}
	default:
		b.uneven(a, g, call, lengths)
	}
}

// writeThroughDst renames the steps' writes to block, the part of Src that is also Dst, so that no
// schedule writes to Src.
func (b *builder) writeThroughDst(block Ref) {
	for i := range b.steps {
		if to := &b.steps[i].To; to.Buffer == Src {
			to.Buffer, to.Offset = Dst, to.Offset-block.Offset
		}
	}
}
