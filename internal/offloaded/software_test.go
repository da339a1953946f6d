//go:build rdma

package offloaded_test

func init() { executor = "software" }
