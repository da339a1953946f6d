package doctor

import (
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/weft-hpc/weft/internal/config"
	"github.com/weft-hpc/weft/internal/network"
)

// kernelSetting is empty if the kernel has no such file.
func kernelSetting(path string) string {
	text, _ := os.ReadFile(path)
	return strings.TrimSpace(string(text))
}

// hardLimit is the limit that counts, since a rank raises its soft limits to it.
func hardLimit(resource int) uint64 {
	var limit unix.Rlimit
	_ = unix.Getrlimit(resource, &limit) // it fails only for an unknown resource
	return limit.Max
}

func checkCMA(s config.Settings, probe error, yamaScope string, root bool) Finding {
	const topic, fallback = "CMA", "large messages within a host take a second copy"
	switch {
	case !s.CMA:
		return finding(OK, topic, "turned off by WEFT_CMA")
	case probe != nil:
		return finding(Warning, topic, "%s: %v", fallback, probe)
	case yamaScope == "3" || yamaScope == "2" && !root:
		return finding(Warning, topic, "%s: kernel.yama.ptrace_scope is %s: set it to 1 (leaving 3 takes a restart)", fallback, yamaScope)
	case yamaScope == "1":
		return finding(OK, topic, "allowed; under Yama, ranks open themselves to their launcher's descendants only")
	}
	return finding(OK, topic, "allowed")
}

func checkHugePages(modes, release string, pageSize int) Finding {
	const topic, loss = "huge pages", "large buffers stay on small pages, which CMA copies more slowly"
	var major, minor int
	_, _ = fmt.Sscanf(release, "%d.%d", &major, &minor) // an unknown kernel counts as old
	switch {
	case pageSize != 4<<10:
		return finding(OK, topic, "not needed with pages of %d KiB", pageSize>>10)
	case modes == "":
		return finding(Warning, topic, "%s: use a kernel with CONFIG_TRANSPARENT_HUGEPAGE", loss)
	case strings.Contains(modes, "[always]"):
		return finding(OK, topic, "always")
	case major < 6 || major == 6 && minor < 1:
		return finding(Warning, topic, "%s: use Linux 6.1 or later, or write always to /sys/kernel/mm/transparent_hugepage/enabled", loss)
	}
	return finding(OK, topic, "on request, for large buffers that are reused")
}

func checkDescriptors(limit uint64) Finding {
	const topic, ample = "open files", 4096
	if limit < ample {
		return finding(Warning, topic, "%d; a rank needs three for each rank on its host and one for each TCP peer: "+
			"raise the hard limit (ulimit -Hn, or nofile in /etc/security/limits.conf)", limit)
	}
	return finding(OK, topic, "%d", limit)
}

func checkMemlock(limit uint64, hasDevice bool) Finding {
	const topic = "locked memory"
	switch {
	case limit == unix.RLIM_INFINITY:
		return finding(OK, topic, "unlimited")
	case !hasDevice:
		return finding(OK, topic, "%d KiB; only RDMA needs any", limit>>10)
	}
	return finding(Warning, topic, "%d KiB; RDMA needs %d KiB, and more for windows and large messages: "+
		"make it unlimited (memlock in /etc/security/limits.conf, LimitMEMLOCK for slurmd, or docker run --ulimit memlock=-1)",
		limit>>10, network.LockedMemory()>>10)
}
