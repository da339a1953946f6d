// Package weft runs a Go program as many ranks, on one machine or across a cluster, and keeps their
// communication going while they compute.
//
// This package joins the job, and has communicators, requests and tagged messages. Package
// [github.com/weft-hpc/weft/nbc] has the collectives, and [github.com/weft-hpc/weft/rma] one-sided
// access to other ranks' memory. Start a program with `weft run -n 4 ./program`, or with the
// cluster's launcher.
//
// # Buffers
//
// Any slice will do whose element type holds no pointers. An operation owns its buffers from the
// call until it ends, with success or an error; after that no peer or card touches them. Empty and
// nil slices work everywhere.
//
// # Goroutines
//
// Any goroutine may call anything, but all ranks must start a communicator's collectives in the
// same order. Goroutines that run collectives concurrently each use their own [Comm.Dup].
//
// # Errors
//
// Bad arguments give [ErrInvalid] before anything is touched, and the communicator stays usable.
// When a rank dies, whatever needs it gives a [*RankError] and the rest goes on.
package weft
