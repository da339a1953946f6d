//go:build !rdma

package resilience_test

import (
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/weft-hpc/weft/internal/host/confine"
)

// Jobs whose link is cut spend ten seconds asleep.
const cutsAtOnce = 32

func canCut() bool { return true }

// isolation gives a job its own processes, and its own loopback to cut.
func isolation() *syscall.SysProcAttr {
	return confine.Namespaces(unix.CLONE_NEWPID | unix.CLONE_NEWNET)
}

func setLink(up bool) error { return setInterface("lo", up) }
