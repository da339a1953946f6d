package verbs

import "fmt"

// Completion reports the end of a work request. If it failed, only ID, Status, VendorError and
// QueuePair are meaningful.
type Completion struct {
	ID          uint64 // the request's
	Status      Status
	Kind        CompletionKind
	VendorError uint32
	Length      uint32 // bytes received or read
	Immediate   uint32 // if Flags has HasImmediate
	QueuePair   uint32 // the number of the local queue pair

	SourceQueuePair uint32 // of a datagram
	Flags           CompletionFlags
	_               uint16
	SourceLID       uint16 // of a datagram
	ServiceLevel    uint8  // of a datagram
	_               uint8
}

// Err is nil if the request succeeded. Otherwise it wraps the Status, for errors.Is.
func (c *Completion) Err() error {
	if c.Status == Success {
		return nil
	}
	return fmt.Errorf("verbs: request %#x on queue pair %d (vendor code %#x): %w", c.ID, c.QueuePair, c.VendorError, c.Status)
}

// CompletionKind says what completed.
type CompletionKind uint32

// The kinds of completion.
const (
	CompletedSend CompletionKind = iota
	CompletedWrite
	CompletedRead
	CompletedCompareSwap
	CompletedFetchAdd

	Received      CompletionKind = receivedOpcodes     // a peer's Send or SendImmediate
	ReceivedWrite CompletionKind = receivedOpcodes + 1 // a peer's WriteImmediate
)

// CompletionFlags describe a received message.
type CompletionFlags uint32

// The flags of a completion.
const (
	HasGRH CompletionFlags = 1 << iota // the first GRHSize bytes hold a routing header
	HasImmediate
)

// Status is the outcome of a work request. After a failure an RC queue pair is unusable, and its
// other requests complete as Flushed.
type Status uint32

// The statuses that RC and UD queue pairs report.
const (
	Success              Status = 0
	LocalLengthError     Status = 1
	LocalOperationError  Status = 2
	LocalProtectionError Status = 4
	Flushed              Status = 5
	BadResponse          Status = 7
	LocalAccessError     Status = 8
	RemoteInvalidRequest Status = 9
	RemoteAccessError    Status = 10
	RemoteOperationError Status = 11
	RetriesExceeded      Status = 12
	RNRRetriesExceeded   Status = 13
	RemoteAborted        Status = 16
	Fatal                Status = 19
	ResponseTimeout      Status = 20
	GeneralError         Status = 21
)

var statusNames = []string{
	Success:              "success",
	LocalLengthError:     "local length error: the message is longer than its receive buffer or the port's limit",
	LocalOperationError:  "local queue pair error: the request does not suit the queue pair",
	LocalProtectionError: "local protection error: the buffer's region is closed or lacks LocalWrite",
	Flushed:              "flushed: the queue pair had already failed",
	BadResponse:          "bad response from the peer",
	LocalAccessError:     "local access error: a peer wrote outside what it was granted",
	RemoteInvalidRequest: "the peer found the request invalid: check its receive's length, its queue pair's Access, and an atomic's alignment",
	RemoteAccessError:    "remote access error: check the key, the range and the Access of the peer's region",
	RemoteOperationError: "the peer could not carry out the request",
	RetriesExceeded:      "no answer from the peer: it has exited or is not connected, or the address, GID or MTU is wrong",
	RNRRetriesExceeded:   "the peer has posted no receive",
	RemoteAborted:        "the peer aborted the request",
	Fatal:                "fatal device error",
	ResponseTimeout:      "response timed out",
	GeneralError:         "general device error",
}

// Error describes the status and its likely cause.
func (s Status) Error() string { return named(s, statusNames) }
