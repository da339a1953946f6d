package sched

import "math"

func ceilDiv(a, b int) int { return (a + b - 1) / b }

func (r Ref) slice(offset, length int) Ref { return Ref{r.Buffer, r.Offset + offset, length} }

// blocks gives the memory of each member of a group. A rank that lacks the buffer still uses it
// to learn lengths.
type blocks func(member int) Ref

// equalBlocks lays blocks of one length end to end from the start of r.
func equalBlocks(r Ref, length int) blocks {
	return func(i int) Ref { return r.slice(i*length, length) }
}

// span returns blocks lo to hi-1, which must lie end to end, as one.
func (bs blocks) span(lo, hi int) Ref {
	first, last := bs(lo), bs(hi-1)
	return first.slice(0, last.Offset+last.Length-first.Offset)
}

// arc returns count blocks from first on, round a ring of size: one span, or two if it wraps.
func (bs blocks) arc(first, count, size int) []Ref {
	if first+count <= size {
		return []Ref{bs.span(first, first+count)}
	}
	return []Ref{bs.span(first, size), bs.span(0, first+count-size)}
}

// from renumbers the blocks so that block first becomes block 0.
func (bs blocks) from(first int) blocks { return func(i int) Ref { return bs(first + i) } }

// movedTo returns the same layout with block first at the start of r.
func (bs blocks) movedTo(r Ref, first int) blocks {
	base := bs(first).Offset
	return func(i int) Ref { return r.slice(bs(i).Offset-base, bs(i).Length) }
}

// split cuts r between elements into count nearly equal blocks, the longer first.
func (b *builder) split(r Ref, count int) blocks {
	each, extra := r.Length/b.element/count, r.Length/b.element%count
	start := func(i int) int { return (i*each + min(i, extra)) * b.element }
	return func(i int) Ref { return r.slice(start(i), start(i+1)-start(i)) }
}

// pieces cuts every block into count pieces, and returns the piece of each that has this index.
func (b *builder) pieces(bs blocks, count, index int) blocks {
	if count == 1 {
		return bs
	}
	return func(i int) Ref { return b.split(bs(i), count)(index) }
}

// passes returns how many times to run an algorithm, each time on a part of the data, to bound its
// Scratch. In one pass it would hold this many bytes, received in this many messages.
func (b *builder) passes(bytes, messages int) int {
	return max(1, min(ceilDiv(bytes, passBytes), bytes/messages/max(minSegment, b.element), maxPasses))
}

// inPasses runs an element-wise algorithm on count successive parts of dst and src.
func (b *builder) inPasses(count int, dst, src Ref, pass func(dst, src Ref)) {
	dsts, srcs := b.split(dst, count), b.split(src, count)
	for i := range count {
		mark := b.used
		pass(dsts(i), srcs(i))
		b.release(mark)
	}
}

// segments returns the number of segments for a pipeline that takes this many stages to fill. Its
// time, (stages + segments)(α + βn/segments), is least at √(stages·n·β/α).
func (b *builder) segments(bytes, stages int) int {
	best := int(math.Sqrt(float64(stages) * float64(bytes) / latencyBytes))
	return max(1, min(best, bytes/max(minSegment, b.element), maxSegments))
}
