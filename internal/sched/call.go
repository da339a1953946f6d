package sched

// Kind is a collective operation.
type Kind uint8

// The collectives.
const (
	Barrier Kind = iota + 1
	Bcast
	Gather
	Scatter
	Allgather
	Alltoall
	Reduce
	Allreduce
	ReduceScatter
	Scan
	Exscan
	Gatherv    // Src to the root's DstOf(rank)
	Scatterv   // the root's SrcOf(rank) to Dst
	Allgatherv // Src to everyone's DstOf(rank)
	Alltoallv  // SrcOf(peer) to the peer's DstOf(rank)
)

// Call holds everything about a collective call that its schedule depends on. It is comparable, to
// serve as the key of a cache.
type Call struct {
	Kind Kind

	// Ordered asks a reduction to combine in rank order, as an operator that does not commute needs.
	Ordered bool

	// InPlace says that Src and Dst are the same memory, or that the shorter is this rank's block of
	// the longer. Ranks may differ in it, so it changes neither transfers nor the order of combining.
	// The uneven collectives ignore it: at most this rank's own Copy has identical operands.
	InPlace bool

	Root    int
	Element int // bytes in an element; data is cut only between elements

	// Bytes is one rank's block for Gather, Scatter, Allgather, Alltoall and ReduceScatter, and the
	// whole buffer for the other even collectives. For Allgatherv it is the total, on which ranks
	// agree; the other uneven collectives leave it zero.
	Bytes int
}
