//go:build rdma

package resilience_test

import (
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// All jobs share the device's link, so one that cuts it runs alone.
const sharedLink = true

// inGuest holds where the kernel and the link are the tests' own.
func inGuest() bool { return os.Getenv("GUEST") != "" }

func canCut() bool { return inGuest() }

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
