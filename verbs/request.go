package verbs

// Op is what a send request does. Datagram queue pairs have only Send and SendImmediate.
type Op uint8

// The operations.
const (
	Send           Op = iota // into the peer's next receive
	SendImmediate            // and Immediate into its completion
	Write                    // the buffers to Remote, unseen by the peer's processor
	WriteImmediate           // and complete the peer's next receive, with Immediate
	Read                     // from Remote into the buffers
	FetchAdd                 // add Operand to the aligned word at Remote; its old value goes to an 8-byte Buffer
	CompareSwap              // likewise, but store Swap if the word equals Operand
)

var opcodes = [...]uint32{Write: 0, WriteImmediate: 1, Send: 2, SendImmediate: 3, Read: 4, CompareSwap: 5, FetchAdd: 6}

// SendFlags modify a send request.
type SendFlags uint8

// The flags of a send request.
const (
	// Fence starts the request only when earlier reads and atomics have completed.
	Fence SendFlags = 1 << iota
	// Signaled asks for a completion on success too. Requests leave the send queue only when a
	// completion at or after them is polled, so signal at least one in every SendDepth.
	Signaled
	// Solicited wakes a receiver that called Notify for solicited messages only.
	Solicited
	// Inline copies the data of a send or write while posting, so it needs no region.
	Inline
)

// SendRequest is a request for a send queue.
type SendRequest struct {
	ID        uint64 // returned in the completion
	Op        Op
	Flags     SendFlags
	Immediate uint32 // as the peer will see it in Completion.Immediate

	Buffer Buffer
	More   []Buffer // follow Buffer, for gathering or scattering

	Remote        RemoteMemory // for writes, reads and atomics
	Operand, Swap uint64       // for atomics
	To            Destination  // for datagrams
}

// ReceiveRequest offers memory for one incoming message.
type ReceiveRequest struct {
	ID     uint64 // returned in the completion
	Buffer Buffer
	More   []Buffer // filled after Buffer
}
