package host

import (
	"math"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// controlGroup returns a directory with the files, given as names and contents.
func controlGroup(t *testing.T, files ...string) string {
	t.Helper()
	directory := t.TempDir()
	for ; len(files) > 0; files = files[2:] {
		require.NoError(t, os.WriteFile(filepath.Join(directory, files[0]), []byte(files[1]+"\n"), 0o600))
	}
	return directory
}

func TestCPUQuota(t *testing.T) {
	unlimited := []string{
		"/missing",
		controlGroup(t, "cpu.max", "max 100000"),
		controlGroup(t, "cpu.cfs_quota_us", "-1", "cpu.cfs_period_us", "100000"),
	}
	cpus, _ := cpuQuota(unlimited)
	assert.Equal(t, math.Inf(1), cpus)
	loose := controlGroup(t, "cpu.cfs_quota_us", "400000", "cpu.cfs_period_us", "100000")
	tight := controlGroup(t, "cpu.max", "150000 100000")
	cpus, looseGroup := cpuQuota(append(unlimited, loose))
	assert.Equal(t, 4.0, cpus)
	cpus, tightGroup := cpuQuota([]string{loose, tight, loose})
	assert.Equal(t, 1.5, cpus)
	assert.NotEqual(t, looseGroup, tightGroup)
}

func TestCrowded(t *testing.T) {
	member := func(cpus uint64, quota float64, group uint64) profile {
		return profile{Processors: processors{[16]uint64{15: cpus}, quota, group}}
	}
	none := math.Inf(1)
	assert.False(t, crowded([]profile{member(1, none, 0), member(2, none, 0)}), "bound to a CPU each")
	assert.True(t, crowded([]profile{member(3, none, 0), member(3, none, 0), member(1, none, 0)}))
	assert.True(t, crowded([]profile{member(255, 1.5, 9), member(255, 1.5, 9)}), "one quota for both")
	assert.False(t, crowded([]profile{member(255, 1, 8), member(255, 1, 9)}), "a quota each")
}

func TestGroupHeadroom(t *testing.T) {
	unlimited := []string{controlGroup(t, "memory.max", "max"), controlGroup(t, "memory.limit_in_bytes", "9223372036854771712")}
	assert.Equal(t, math.MaxInt, groupHeadroom(unlimited))
	second := controlGroup(t, "memory.max", "1000", "memory.current", "900", "memory.stat", "anon 600\ninactive_file 200\nactive_file 100")
	first := controlGroup(t, "memory.limit_in_bytes", "500", "memory.usage_in_bytes", "450",
		"memory.stat", "inactive_file 1\nactive_file 2\ntotal_inactive_file 10\ntotal_active_file 20")
	assert.Equal(t, 400, groupHeadroom(append(unlimited, second)))
	assert.Equal(t, 80, groupHeadroom([]string{second, first}))
}
