// Package config reads the WEFT_ settings, as people type them.
package config

import "time"

// Settings are the choices that a user can make, by environment variable or by option.
type Settings struct {
	Network  Network       // WEFT_NETWORK
	CMA      bool          // WEFT_CMA: auto (true) or off
	Progress Progress      // WEFT_PROGRESS
	Offload  Offload       // WEFT_OFFLOAD
	Ghosts   int           // WEFT_GHOSTS: on each host
	Check    bool          // WEFT_CHECK: hold one-sided transfers back until their flush
	Stall    time.Duration // WEFT_STALL: report a wait this long; zero for never
	Trace    string        // WEFT_TRACE: a directory, or empty

	// Algorithms forces collectives' algorithms (WEFT_ALGORITHM=bcast=chain,allreduce=ring). Its
	// keys and values are in lower case; package sched knows which exist.
	Algorithms map[string]string

	Interface string // WEFT_INTERFACE: the network interface or address for TCP, or empty
	Device    string // WEFT_DEVICE: the RDMA device, or empty for the nearest usable one
	Port      int    // WEFT_PORT: its port, or 0 for the first usable one
	GID       int    // WEFT_GID: its GID index, or -1 for the best one

	RCTimeout time.Duration // WEFT_RC_TIMEOUT: before a card sends again

	Host       string // WEFT_HOST: processes share memory only if this label is equal too
	Rank, Size int    // WEFT_RANK and WEFT_SIZE, or -1 and 0
	Rendezvous string // WEFT_RENDEZVOUS
	Token      string // WEFT_TOKEN

	JoinTimeout time.Duration // WEFT_JOIN_TIMEOUT: for each step of start-up; zero for no limit
}

// Network is the transport between hosts.
type Network string

// The networks.
const (
	NetworkAuto   Network = "auto"
	NetworkTCP    Network = "tcp"
	NetworkRC     Network = "rc"
	NetworkUD     Network = "ud"
	NetworkHybrid Network = "hybrid"
)

// Progress says who moves data while the program computes.
type Progress string

// The modes of progress.
const (
	ProgressAdaptive Progress = "adaptive"
	ProgressCaller   Progress = "caller"
	ProgressHelper   Progress = "helper"
	ProgressGhost    Progress = "ghost"
)

// Offload is the executor of offloaded collectives.
type Offload string

// The executors.
const (
	OffloadAuto     Offload = "auto"
	OffloadOff      Offload = "off"
	OffloadSoftware Offload = "software"
	OffloadMLX5     Offload = "mlx5"
)
