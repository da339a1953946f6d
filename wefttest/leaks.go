package wefttest

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/procfs"
	"go.uber.org/goleak"
	"golang.org/x/sys/unix"
)

// settleTime is how long things that are on their way out may take to go.
const settleTime = 3 * time.Second

// An inventory is what a process holds.
type inventory struct {
	goroutines goleak.Option
	resources  map[string]int
}

func takeInventory() (inventory, error) {
	// The runtime opens its poller's descriptors on first use, and keeps them.
	r, w, err := os.Pipe()
	if err != nil {
		return inventory{}, err
	}
	r.Close()
	w.Close()
	resources, err := countResources()
	return inventory{goleak.IgnoreCurrent(), resources}, err
}

func countResources() (map[string]int, error) {
	self, err := procfs.Self()
	if err != nil {
		return nil, err
	}
	descriptors, err := self.FileDescriptorTargets()
	if err != nil {
		return nil, err
	}
	mappings, err := self.ProcMaps()
	if err != nil {
		return nil, err
	}
	status, err := self.NewStatus()
	if err != nil {
		return nil, err
	}
	counts := map[string]int{"KiB of registered memory": int(status.VmPin >> 10)}
	for _, target := range descriptors {
		if target != "" { // the one that listed them
			counts["a descriptor of "+target]++
		}
	}
	for _, mapping := range mappings {
		if strings.HasPrefix(mapping.Pathname, "/memfd:") {
			counts["a mapping of "+mapping.Pathname]++
		}
	}
	if unix.Waitid(unix.P_ALL, 0, new(unix.Siginfo), unix.WEXITED|unix.WNOHANG|unix.WNOWAIT, nil) == nil {
		counts["a child process, running or not waited for"]++
	}
	return counts, nil
}

// leaks names what the process holds now and did not then.
func (then inventory) leaks() error {
	for start := time.Now(); ; time.Sleep(10 * time.Millisecond) {
		now, err := countResources()
		errs := []error{err, goleak.Find(then.goroutines)}
		for _, resource := range slices.Sorted(maps.Keys(now)) {
			if extra := now[resource] - then.resources[resource]; extra > 0 {
				errs = append(errs, fmt.Errorf("%s (%d)", resource, extra))
			}
		}
		if err := errors.Join(errs...); err == nil || time.Since(start) > settleTime {
			return err
		}
	}
}
