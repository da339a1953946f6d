package launch

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strconv"

	"github.com/prometheus/procfs/sysfs"
	"golang.org/x/sys/unix"
)

// A portion is one process's part of the machine.
type portion struct {
	cpus    []int
	threads int // its GOMAXPROCS
}

// A core identifies the physical core that a CPU is a hardware thread of.
type core struct{ socket, id int }

// share divides cpus among a job's processes. budget is how many of them the CPU quota lets us keep
// busy. Each process has one thread more than it has CPUs, for the helper that mostly sleeps.
func share(spec Spec, cpus []int, budget int, coreOf func(cpu int) core) []portion {
	portions := make([]portion, spec.processes())
	ghosts := len(portions) - spec.Ranks
	fair := max((min(budget, len(cpus))-ghosts)/spec.Ranks, 1)
	for i := range portions {
		portions[i] = portion{cpus, fair + 1}
		if i >= spec.Ranks {
			portions[i].threads = 2
		}
	}
	if !spec.Bind || len(portions) > len(cpus) {
		return portions
	}

	units := groupByCore(cpus, coreOf)
	if len(units) < len(portions) {
		units = slices.Collect(slices.Chunk(slices.Concat(units...), 1))
	}
	forRanks := len(units) - ghosts
	for i := range portions {
		p := &portions[i]
		if i >= spec.Ranks {
			p.cpus = units[forRanks+i-spec.Ranks]
			continue
		}
		p.cpus = slices.Concat(units[i*forRanks/spec.Ranks : (i+1)*forRanks/spec.Ranks]...)
		if budget >= len(cpus) || len(p.cpus) < fair {
			p.threads = len(p.cpus) + 1
		}
	}
	return portions
}

// groupByCore returns the CPUs of each physical core, socket by socket.
func groupByCore(cpus []int, coreOf func(cpu int) core) [][]int {
	var cores []core
	threads := map[core][]int{}
	for _, cpu := range cpus {
		c := coreOf(cpu)
		if threads[c] == nil {
			cores = append(cores, c)
		}
		threads[c] = append(threads[c], cpu)
	}
	slices.SortStableFunc(cores, func(a, b core) int { return cmp.Compare(a.socket, b.socket) })
	groups := make([][]int, len(cores))
	for i, c := range cores {
		groups[i] = threads[c]
	}
	return groups
}

// physicalCore takes a CPU that sysfs does not describe as a core of its own.
func physicalCore(cpu int) core {
	topology, err := sysfs.CPU("/sys/devices/system/cpu/cpu" + strconv.Itoa(cpu)).Topology()
	if err != nil {
		return core{-1, cpu}
	}
	// Core IDs can repeat within a socket; the first sibling's number cannot.
	c := core{id: cpu}
	c.socket, _ = strconv.Atoi(topology.PhysicalPackageID)
	_, _ = fmt.Sscanf(topology.ThreadSiblingsList, "%d", &c.id)
	return c
}

func allowedCPUs() ([]int, error) {
	var set unix.CPUSet
	if err := unix.SchedGetaffinity(0, &set); err != nil {
		return nil, os.NewSyscallError("sched_getaffinity", err)
	}
	var cpus []int
	for cpu, count := 0, set.Count(); len(cpus) < count; cpu++ {
		if set.IsSet(cpu) {
			cpus = append(cpus, cpu)
		}
	}
	return cpus, nil
}

// confine restricts the calling thread to cpus.
func confine(cpus []int) error {
	var set unix.CPUSet
	for _, cpu := range cpus {
		set.Set(cpu)
	}
	return os.NewSyscallError("sched_setaffinity", unix.SchedSetaffinity(0, &set))
}
