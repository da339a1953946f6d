//go:build rdma

package resilience_test

import (
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

const cutsAtOnce = 1

// canCut holds where the link is the test's own and no other job is on it.
func canCut() bool { return os.Getenv("GUEST") != "" && os.Getenv("WEFT_TEST_CHAOS") == "1" }

// isolation gives a job its own processes. The device is in this network namespace.
func isolation() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWPID}
}

func setLink(up bool) error {
	if !canCut() {
		return nil
	}
	return setInterface("eth0", up)
}
