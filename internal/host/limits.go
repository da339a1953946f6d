package host

import (
	"math"
	"math/bits"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// processors says where, and how much, a member may run.
type processors struct {
	Affinity   [16]uint64
	Quota      float64 // CPUs' worth of time that its tightest control group allows; +Inf for no limit
	QuotaGroup uint64  // that group's inode, since only members in one group share a quota
}

func ownProcessors() processors {
	var own processors
	var affinity unix.CPUSet
	if unix.SchedGetaffinity(os.Getpid(), &affinity) != nil { // The machine has more CPUs than a set holds.
		affinity.Fill()
	}
	for i := range own.Affinity {
		own.Affinity[i] = uint64(affinity[i])
	}
	own.Quota, own.QuotaGroup = cpuQuota(controlGroups("cpu"))
	return own
}

func crowded(profiles []profile) bool {
	var union [16]uint64
	sharing := map[uint64]float64{}
	for _, p := range profiles {
		for i, word := range p.Processors.Affinity {
			union[i] |= word
		}
		if sharing[p.Processors.QuotaGroup]++; sharing[p.Processors.QuotaGroup] > p.Processors.Quota {
			return true
		}
	}
	cpus := 0
	for _, word := range union {
		cpus += bits.OnesCount64(word)
	}
	return len(profiles) > cpus
}

// controlGroups returns the directories of this process's group for a controller and of the groups above
// it, whose limits apply too. In a container that mounts its own group as the root, only the last exists.
func controlGroups(controller string) (directories []string) {
	var groups []procfs.Cgroup
	if self, err := procfs.Self(); err == nil {
		groups, _ = self.Cgroups()
	}
	root := "/sys/fs/cgroup"
	found := slices.IndexFunc(groups, func(g procfs.Cgroup) bool { return slices.Contains(g.Controllers, controller) })
	if found >= 0 {
		root = filepath.Join(root, controller)
	} else if found = slices.IndexFunc(groups, func(g procfs.Cgroup) bool { return g.HierarchyID == 0 }); found < 0 {
		return nil
	}
	for path := filepath.Join("/", groups[found].Path); path != "/"; path = filepath.Dir(path) {
		directories = append(directories, filepath.Join(root, path))
	}
	return append(directories, root)
}

// words returns the words of those of a group's files that exist: the two versions name them differently.
func words(directory string, files ...string) (all []string) {
	for _, file := range files {
		text, _ := os.ReadFile(filepath.Join(directory, file))
		all = append(all, strings.Fields(string(text))...)
	}
	return all
}

// number returns all[i] if that is a number and not negative. Groups say "max" or -1 for no limit.
func number(all []string, i int) (int, bool) {
	if i >= len(all) {
		return 0, false
	}
	n, err := strconv.Atoi(all[i])
	return n, err == nil && n >= 0
}

func cpuQuota(directories []string) (cpus float64, group uint64) {
	cpus = math.Inf(1)
	for _, directory := range directories {
		limit := words(directory, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
		quota, limited := number(limit, 0)
		period, _ := number(limit, 1)
		var stat unix.Stat_t
		if share := float64(quota) / float64(period); limited && share <= cpus && unix.Stat(directory, &stat) == nil {
			cpus, group = share, stat.Ino
		}
	}
	return cpus, group
}

// availableMemory returns the bytes that this process can take without swapping or being killed.
func availableMemory() int {
	available := groupHeadroom(controlGroups("memory"))
	if proc, err := procfs.NewDefaultFS(); err == nil {
		if info, err := proc.Meminfo(); err == nil && info.MemAvailableBytes != nil {
			available = min(available, int(*info.MemAvailableBytes))
		}
	}
	return available
}

func groupHeadroom(directories []string) int {
	const noLimit = 1 << 62 // Version 1 writes a vast number.
	headroom := math.MaxInt
	for _, directory := range directories {
		limit, limited := number(words(directory, "memory.max", "memory.limit_in_bytes"), 0)
		if !limited || limit >= noLimit {
			continue
		}
		used, _ := number(words(directory, "memory.current", "memory.usage_in_bytes"), 0)
		// Cached files count as used, but give way. Version 1 counts those of subgroups under "total_".
		stat := words(directory, "memory.stat")
		for _, name := range []string{"active_file", "inactive_file"} {
			if i := max(slices.Index(stat, name), slices.Index(stat, "total_"+name)); i >= 0 {
				cached, _ := number(stat, i+1)
				used -= cached
			}
		}
		headroom = min(headroom, max(limit-max(used, 0), 0))
	}
	return headroom
}
