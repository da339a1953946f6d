//go:build rdma

package host

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// useYamaScope sets the scope in a guest, whose kernel is the test's own. It reports whether that is the scope.
func useYamaScope(t *testing.T, scope string) bool {
	t.Helper()
	const setting = "/proc/sys/kernel/yama/ptrace_scope"
	old, err := os.ReadFile(setting)
	require.NoError(t, err, "this test needs a kernel with Yama")
	if os.Getenv("GUEST") == "" {
		return string(old) == scope+"\n"
	}
	require.NoError(t, os.WriteFile(setting, []byte(scope), 0))
	t.Cleanup(func() { assert.NoError(t, os.WriteFile(setting, old, 0)) })
	return true
}

func TestYama(t *testing.T) {
	require.True(t, useYamaScope(t, "1"), "this test needs kernel.yama.ptrace_scope=1")
	run := func(restrict func(*role), refusal string) {
		reports, _ := runJob(t, 3, func(r *role) {
			r.Unprivileged = true
			restrict(r)
		})
		for _, found := range reports {
			require.Empty(t, found.Failure)
			assert.Equal(t, refusal == "", found.CMA, found.Refusal)
			assert.Contains(t, found.Refusal, refusal)
		}
	}
	run(func(*role) {}, "")
	// Without PR_SET_PTRACER the same job is refused, so it was the tracer that let it in.
	run(func(r *role) { r.Filtered, r.Errno = []uint32{unix.SYS_PRCTL}, unix.EINVAL }, "ptrace_scope is 1")
	if useYamaScope(t, "2") {
		run(func(*role) {}, "ptrace_scope is 2 or 3")
	}
}

func TestControlGroupLimits(t *testing.T) {
	if os.Getenv("GUEST") == "" {
		t.Skip("it changes the machine's control groups, so it runs only in a guest")
	}
	const root, job = "/sys/fs/cgroup", "/sys/fs/cgroup/job"
	require.NoError(t, unix.Mount("cgroup2", root, "cgroup2", 0, ""))
	require.NoError(t, os.WriteFile(root+"/cgroup.subtree_control", []byte("+cpu +memory"), 0))
	require.NoError(t, os.MkdirAll(job+"/step", 0o755))
	require.NoError(t, os.WriteFile(job+"/cpu.max", []byte("150000 100000"), 0))
	require.NoError(t, os.WriteFile(job+"/memory.max", []byte("256M"), 0))

	reports, _ := runJob(t, 2, func(r *role) { r.ControlGroup, r.Ballast = job+"/step", 16<<20 })
	for _, found := range reports {
		assert.Empty(t, found.Failure)
		assert.True(t, found.Crowded)
	}
	reports, _ = runJob(t, 1, func(r *role) { r.ControlGroup, r.Ballast = job+"/step", 300<<20 })
	assert.False(t, reports[0].Crowded)
	assert.Contains(t, reports[0].Failure, "314572800 bytes of shared memory are needed")
}
