// Package loggp predicts how long collectives take at scale, by running their real schedules on a
// LogGP model (Alexandrov, Ionescu, Schauser and Scheiman, 1995) of a cluster of multi-core hosts.
//
// Each rank has one processor, and each host one full-duplex adapter that its ranks share. The
// switches never block, memory bandwidth is not shared, and there is no noise.
package loggp

// Machine describes a cluster. Ranks fill its hosts in order. Times are in nanoseconds.
type Machine struct {
	Hosts, PerHost int

	Local, Network Level

	Gap     float64 // g: the least time between an adapter's messages
	Eager   int     // longer messages wait for their receive, and are not copied into a buffer
	Step    float64 // to start a Copy or Combine
	Copy    float64 // per byte
	Combine float64 // per byte

	// With an MTU the network carries datagrams: each packet costs an overhead at both ends and a
	// gap, the receiver copies every byte, and there are no connections.
	MTU int

	// An adapter holds the state of Cached connections. If the host uses more, each message stalls
	// for Miss, times the share of connections that does not fit.
	Cached int
	Miss   float64
}

// Level holds the costs of messages within a host, or between hosts.
type Level struct {
	Latency  float64 // L
	Overhead float64 // o: processor time to send or to receive
	PerByte  float64 // G: of the adapter between hosts, and of the processor within one
}

// RC returns a 100 Gb/s cluster on reliable connections. Its figures are assumptions, not measurements.
func RC(hosts, perHost int) Machine {
	return Machine{
		Hosts: hosts, PerHost: perHost,
		Local:   Level{Latency: 100, Overhead: 50, PerByte: 0.1},
		Network: Level{Latency: 1000, Overhead: 200, PerByte: 0.08},
		Gap:     20, Eager: 16 << 10,
		Step: 10, Copy: 0.1, Combine: 0.1,
		Cached: 1024, Miss: 250,
	}
}

// UD returns the same cluster on datagrams.
func UD(hosts, perHost int) Machine {
	m := RC(hosts, perHost)
	m.MTU = 4096
	return m
}

func (m Machine) ranks() int { return m.Hosts * m.PerHost }

func (m Machine) packets(bytes int) float64 {
	if m.MTU == 0 {
		return 1
	}
	return float64(max(1, (bytes+m.MTU-1)/m.MTU))
}

func (m Machine) level(remote bool) Level {
	if remote {
		return m.Network
	}
	return m.Local
}

// sending returns the processor time to send a message.
func (m Machine) sending(bytes int, remote bool) float64 {
	switch {
	case remote && m.MTU > 0:
		return m.packets(bytes) * m.Network.Overhead
	case bytes <= m.Eager:
		return m.level(remote).Overhead + float64(bytes)*m.Copy
	default:
		return m.level(remote).Overhead
	}
}

// receiving returns the processor time to receive a message.
func (m Machine) receiving(bytes int, remote bool) float64 {
	switch {
	case !remote:
		return m.Local.Overhead + float64(bytes)*m.Local.PerByte
	case m.MTU > 0 || bytes <= m.Eager:
		return m.packets(bytes)*m.Network.Overhead + float64(bytes)*m.Copy
	default:
		return m.Network.Overhead
	}
}

// occupying returns the time for which a message holds an adapter that has this many connections.
func (m Machine) occupying(bytes, connections int) float64 {
	time := max(m.packets(bytes)*m.Gap, float64(bytes)*m.Network.PerByte)
	if m.MTU == 0 && connections > m.Cached {
		time += m.Miss * (1 - float64(m.Cached)/float64(connections))
	}
	return time
}
