package transport

// RDMA is the capability of a Transport whose card reads and writes a peer's memory unaided.
//
// Operations are queued without limit and start by the next Flush. They are unordered, against each
// other and against messages. Each completes exactly once, from Poll or Drop, and holds its local
// buffer until then: any Go or mapped memory, of any length above zero. The peer may be any process
// of the job, this one included.
type RDMA interface {
	// Direct reports whether the card is the right way to reach peer's memory now. If not, the core
	// sends messages instead. The operations below work regardless, perhaps after connecting.
	Direct(peer int) bool

	// Expose lets peers reach buf, which is not empty, and nothing else, until Release.
	Expose(buf []byte, access Access) (Region, error)

	// Retain promises that buf is mapped memory that stays valid until the result is released, so
	// that operations on any part of it need no registration of their own.
	Retain(buf []byte) (Region, error)

	// Read copies from a peer's memory into local.
	Read(peer int, local []byte, from Remote, done Completion)

	// Write copies local into a peer's memory. It completes when the data is in place there.
	Write(peer int, local []byte, to Remote, done Completion)

	// FetchAdd and CompareSwap act on an aligned 64-bit word and store its previous value in old.
	// They are atomic against each other only, not against a CPU, and need HasAtomics.
	FetchAdd(peer int, old *uint64, at Remote, add uint64, done Completion)
	CompareSwap(peer int, old *uint64, at Remote, expect, swap uint64, done Completion)
	HasAtomics() bool
}

// Access says what peers may do to exposed memory.
type Access uint8

// The kinds of access.
const (
	ReadOnly  Access = iota
	ReadWrite        // atomics too
)

// Remote names a byte of exposed memory. Adding to Address moves within the region.
type Remote struct {
	Address uint64
	Key     uint64
}

// Region is registered memory.
type Region interface {
	// Remote names the first byte for peers.
	Remote() Remote
	// Release ends the registration: on return, no peer can change the memory through it. ReadOnly
	// memory may stay readable for a moment, for the sake of repeated packets.
	Release()
}

// Completion learns how an RDMA operation ended. Like a Sink, it may call the transport.
type Completion interface {
	Complete(err error)
}
