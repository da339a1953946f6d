package weft

import "github.com/weft-hpc/weft/progress"

// Stats are one rank's counters since it joined the job, over all its communicators and windows.
type Stats struct {
	// Host is the traffic to ranks on this host, and Network that to the others.
	Host, Network Traffic

	// Transport is the network in use, as in WEFT_NETWORK. It is empty if the job has one host.
	Transport string

	Connections     int    // sockets or queue pairs open now
	RegisteredBytes int64  // memory registered with the card now
	WorkRequests    uint64 // posted to the card's send queues
	Doorbells       uint64 // calls that posted them, or that wrote to a socket
	CopiedBytes     uint64 // by the processor, into or out of the buffers of an RDMA network
	Retransmissions uint64 // of datagrams

	Progress progress.Counters
}

// Traffic counts what a rank has started towards others.
type Traffic struct {
	// Messages are the program's own, and those that collectives send. Collectives within a host
	// mostly send none.
	Messages, Bytes uint64

	// CollectiveBytes are those of Bytes that collectives sent, plus this rank's input to the ones
	// that ran in shared memory. What an offload executor or a multicast carries is not counted.
	CollectiveBytes uint64

	// One-sided operations, and the bytes of the windows that they covered. Those on memory that this
	// rank maps are not counted, since a counter would cost more than they do: its own part of any
	// window, and its neighbours' parts that come from rma.Allocate or [Alloc].
	WindowOperations, WindowBytes uint64
}

// Stats returns this rank's counters.
func (c *Comm) Stats() Stats {
	s := c.core().Engine().Stats()
	return Stats{
		Host: Traffic(s.Near), Network: Traffic(s.Far), Transport: s.Network,
		Connections: s.Transport.Connections, RegisteredBytes: s.Transport.RegisteredBytes,
		WorkRequests: s.Transport.WorkRequests, Doorbells: s.Transport.Doorbells, CopiedBytes: s.Transport.CopiedBytes,
		Retransmissions: s.Transport.Retransmissions, Progress: s.Progress,
	}
}
