//go:build !rdma

package resilience_test

import (
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/weft-hpc/weft/internal/host/confine"
)

const sharedLink = false

func canCut() bool { return true }

// isolation gives a job its own processes, and its own loopback to cut.
func isolation() *syscall.SysProcAttr {
	return confine.Namespaces(unix.CLONE_NEWPID | unix.CLONE_NEWNET)
}

func setLink(up bool) error { return setInterface("lo", up) }
