// Package verbs is a thin, safe binding to libibverbs, for InfiniBand, RoCE and soft-RoCE.
//
// Open a device, allocate a protection domain, register memory, create a completion queue and a
// queue pair, connect it, post requests and poll for their completions. The package's example is
// one whole transfer.
//
// # Building
//
// Building needs neither the verbs headers nor the library: libibverbs.so.1, of rdma-core 32 or
// later, is loaded on the first call of [Devices] or [Open]. Where it is absent, or the binary was
// built without cgo, they fail with [ErrUnavailable]. The package runs on 64-bit little-endian Linux.
//
// # Ownership
//
// Closing an object first closes all that were made from it or use it, so objects may be closed in
// any order and any number of times, and closing the [Context] releases everything. Using a closed
// object fails with [ErrClosed]. The collector closes nothing: registered memory stays alive and in
// place until its region is closed, so a device never writes to memory that Go has reused.
//
// A buffer belongs to the device from its posting until its completion, or a later completion of
// the same send queue, has been polled. An [Inline] buffer is free again when PostSend returns.
//
// # Concurrency and cost
//
// Every method is safe for concurrent use. Only those named Wait block. Posting and polling take
// batches, cross into C once for each batch, and do not allocate, except that a queue's first batch
// of a new largest size grows its scratch space.
package verbs
