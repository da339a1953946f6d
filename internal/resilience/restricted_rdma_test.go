//go:build rdma

package resilience_test

import (
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-hpc/weft"
	"github.com/weft-hpc/weft/internal/config"
	"github.com/weft-hpc/weft/internal/fabric"
	"github.com/weft-hpc/weft/rma"
	"github.com/weft-hpc/weft/verbs"
	"github.com/weft-hpc/weft/wefttest"
)

func TestRestrictedHosts(t *testing.T) {
	auto := setup{name: "auto", hosts: 2}
	// The kernel refuses verbs from threads that changed their user one by one, so root sheds its
	// powers before the program starts instead.
	var powerless []string
	if os.Getuid() == 0 {
		powerless = []string{"setpriv", "--bounding-set=-all"}
	}
	cases := map[string]confinement{
		"low memlock":          {setup: rc, restrictions: "memlock=1:65536 unprivileged", failure: "limited to 64 KiB.*ulimit -l"},
		"low memlock and auto": {setup: auto, restrictions: "memlock=65536 unprivileged", warning: "limited to 64 KiB"},
		"usual memlock":        {setup: rc, restrictions: "memlock=8388608", wrap: powerless},
	}
	if inGuest() {
		require.NoError(t, os.WriteFile("/proc/sys/kernel/yama/ptrace_scope", []byte("1"), 0))
		require.NoError(t, os.Chmod("/dev/infiniband/uverbs0", 0o666)) // as udev would
		cases["Yama"] = confinement{setup: setup{hosts: 1}, restrictions: "unprivileged"}
	}
	checkAll(t, cases)
}

// A region that is registered has a key, and pins its pages.
func TestWindowIsRegisteredOnlyUntilAllHaveClosed(t *testing.T) {
	const size = 1 << 20
	rc.run(t, 2, func(t *testing.T, world *weft.Comm) {
		pinned := func() int { return int(must(must(procfs.Self())(t).NewStatus())(t).VmPin) }
		barrier(t, world)
		before := pinned()
		window := must(rma.Allocate[byte](world, size))(t)
		require.Equal(t, before+size, pinned())
		require.NoError(t, window.Close())
		require.Eventually(t, func() bool { return pinned() == before }, jobLimit/2, 10*time.Millisecond)
	})
}

func TestHarnessFindsAForgottenRegistration(t *testing.T) {
	const forget = "WEFT_TEST_FORGET"
	if os.Getenv(forget) != "" {
		port := must(fabric.Open(config.Default()))(t)
		wefttest.Run(t, 1, func(t *testing.T, _ *weft.Comm) { must(port.PD.Allocate(1<<16, verbs.LocalWrite))(t) })
		return
	}
	cmd := exec.CommandContext(t.Context(), must(os.Executable())(t), "-test.run", t.Name())
	cmd.Env = append(os.Environ(), forget+"=1")
	output, err := cmd.CombinedOutput()
	assert.Error(t, err)
	assert.Contains(t, string(output), "KiB of registered memory (64)")
}
