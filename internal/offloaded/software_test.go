//go:build rdma

package offloaded_test

const executor = "software"

// Each dispute replaces queues, which is slow in an emulator. This length is the one that breaks them.
var disputed = []int{20_000}
