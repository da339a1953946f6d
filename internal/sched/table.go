package sched

const (
	kib = 1 << 10
	mib = 1 << 20
)

// The dimensions of the algorithms. Those that cut reductions are part of their order of combining.
const (
	treeRadix    = 4        // of k-nomial trees and dissemination
	maxInFlight  = 32       // transfers in a round of a throttled algorithm
	latencyBytes = 64 * kib // take as long to move as a long message takes to start
	minSegment   = 16 * kib // no pipeline or pass cuts a message shorter
	maxSegments  = 1024     // in a pipeline
	passBytes    = 4 * mib  // of data in one pass
	maxPasses    = 64
)

// row selects an algorithm. The last row of a collective has no condition, and suits every call.
type row struct {
	use  Algorithm
	when func(shape) bool
}

func always(shape) bool { return true }

// table chooses every algorithm: the first row that holds and suits the call. Each level of a
// two-level algorithm consults it again. The thresholds come from package loggp.
//
// The rows of reductions never read datagram. Under leftFold they give only direct, pairwise and
// chain, or for two ranks doubling.
var table = [...][]row{
	Barrier: {
		{twoLevel, always},
		{use: dissemination},
	},
	Bcast: {
		{direct, func(s shape) bool { return s.size <= 2 || s.size <= 8 && s.bytes <= 2*kib }},
		{chain, func(s shape) bool { return s.flat() && s.block() >= 512*kib }},
		{chain, func(s shape) bool { return !s.flat() && s.block() >= 64*kib && s.bytes >= 1*mib }},
		{twoLevel, always},
		{knomial, func(s shape) bool { return s.bytes <= 16*kib || s.size <= 3 || s.local() }},
		{use: scatterAllgather},
	},
	Gather:  gatherRows,
	Scatter: gatherRows,
	Allgather: {
		{direct, func(s shape) bool { return s.size <= 4 || s.flat() && s.size <= 16 }},
		{ring, func(s shape) bool { return s.block() >= 512*kib || !s.flat() && s.block() >= 8*kib }},
		{twoLevel, always},
		{doubling, func(s shape) bool { return s.bytes <= 16*kib }},
		{use: bruck},
	},
	Alltoall: {
		{direct, func(s shape) bool { return s.datagram && s.block() <= 1*kib && (s.size <= 16 || s.block() > 128) }},
		{pairwise, func(s shape) bool { return s.size <= 16 || s.bytes > 16*mib }},
		{lanes, func(s shape) bool { return s.block() <= 256 || s.size >= 256 && s.block() <= 2*kib }},
		{bruck, func(s shape) bool { return s.block() <= 32 || !s.local() && s.block() <= 256 }},
		{use: pairwise},
	},
	Reduce: {
		{direct, func(s shape) bool { return s.leftFold && (s.size <= 2 || s.bytes <= 1*kib) }},
		{pairwise, func(s shape) bool { return s.leftFold || 2 < s.size && s.size <= 4 && s.bytes > 4*kib }},
		{chain, func(s shape) bool { return s.size == 2 && s.bytes >= 256*kib }},
		{chain, func(s shape) bool { return !s.flat() && s.block() >= 64*kib }},
		{twoLevel, always},
		{direct, func(s shape) bool { return s.size <= 2 || s.size <= 8 && s.bytes <= 1*kib }},
		{knomial, func(s shape) bool { return s.bytes <= 4*kib }},
		{pairwise, func(s shape) bool { return s.size <= 16 }},
		{halving, always},
		{binomial, func(s shape) bool { return s.block() <= 512 }},
		{use: pairwise},
	},
	Allreduce: {
		{doubling, func(s shape) bool { return s.size <= 2 && s.bytes <= 128*kib }},
		{direct, func(s shape) bool { return s.leftFold && s.bytes <= 256 }},
		{pairwise, func(s shape) bool { return s.leftFold || s.size <= 2 }},
		{ring, func(s shape) bool { return !s.flat() && s.block() >= 256*kib }},
		{lanes, func(s shape) bool { return s.bytes > 512 }},
		{ring, func(s shape) bool { return !s.flat() && s.block() >= 16*kib }},
		{twoLevel, always},
		{doubling, func(s shape) bool { return s.bytes <= 4*kib }},
		{pairwise, func(s shape) bool { return s.size <= 16 }},
		{ring, func(s shape) bool { return s.block() >= 512*kib }},
		{halving, always},
		{doubling, func(s shape) bool { return s.block() <= 512 }},
		{use: pairwise},
	},
	ReduceScatter: {
		{pairwise, func(s shape) bool { return s.leftFold || s.size <= 4 || s.flat() && s.size <= 16 }},
		{ring, func(s shape) bool { return s.block() >= 256*kib || !s.flat() && s.block() >= 2*kib }},
		{twoLevel, func(s shape) bool { return s.block() <= 16*kib }},
		{halving, always},
		{knomial, func(s shape) bool { return s.block() <= 64 }},
		{use: pairwise},
	},
	Scan:     scanRows,
	Exscan:   scanRows,
	Gatherv:  {{use: direct}},
	Scatterv: {{use: direct}},
	Allgatherv: {
		{packed, func(s shape) bool { return s.size > 16 && s.block() <= 4*kib && s.bytes <= 4*mib }},
		{direct, func(s shape) bool { return s.size <= 4 || s.block() <= 4*kib }},
		{use: ring},
	},
	Alltoallv: {{use: pairwise}},
}

var gatherRows = []row{
	{direct, func(s shape) bool { return s.size <= 8 || s.block() > 16*kib || s.local() && s.block() > 256 }},
	{twoLevel, always},
	{use: knomial},
}

var scanRows = []row{
	{chain, func(s shape) bool { return s.leftFold || s.size <= 2 || s.block() >= 16*kib && s.bytes >= 256*kib }},
	{twoLevel, always},
	{use: doubling},
}
