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
	Retransmissions uint64 // of datagrams

	Progress progress.Counters
}

// Traffic counts what a rank has started towards others.
type Traffic struct {
	// Messages are the program's own, and those that collectives send. Collectives within a host
	// mostly send none.
	Messages, Bytes uint64
}

// Stats returns this rank's counters.
func (c *Comm) Stats() Stats {
	s := c.core().Engine().Stats()
	return Stats{
		Host: Traffic(s.Near), Network: Traffic(s.Far), Transport: s.Network,
		Connections: s.Transport.Connections, RegisteredBytes: s.Transport.RegisteredBytes,
		WorkRequests: s.Transport.WorkRequests, Doorbells: s.Transport.Doorbells,
		Retransmissions: s.Transport.Retransmissions, Progress: s.Progress,
	}
}
