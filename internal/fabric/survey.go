package fabric

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"math/big"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/Mellanox/rdmamap"
	"github.com/prometheus/procfs/sysfs"
	"golang.org/x/sys/unix"

	"github.com/weft-hpc/weft/verbs"
)

// ErrNoDevice means that the host has no RDMA device at all.
var ErrNoDevice = errors.New("this host has no RDMA device")

// Device is what a survey learns about one adapter.
type Device struct {
	Name     string
	Firmware string
	Near     bool  // some CPU that this process may run on is local to it
	Err      error // why none of its ports can be used, or nil
	Ports    []PortInfo
}

// PortInfo is what a survey learns about one port.
type PortInfo struct {
	verbs.PortAttributes
	Number int
	Rate   uint64 // bytes per second, or zero if unknown
	GIDs   []verbs.GIDEntry
}

// Link is the kind of network that the port is on.
func (p PortInfo) Link() Link {
	if p.Ethernet {
		return RoCE
	}
	return InfiniBand
}

// Survey describes the host's adapters in order of name, or only the one named. On a host with none
// it returns ErrNoDevice at the cost of reading one directory.
func Survey(only string) ([]Device, error) {
	sys, err := sysfs.NewDefaultFS()
	var names []string
	if err == nil {
		names, err = sys.InfiniBandClassDevices()
	}
	switch {
	case err != nil && !errors.Is(err, fs.ErrNotExist):
		return nil, fmt.Errorf("listing RDMA devices: %w", err)
	case len(names) == 0:
		return nil, ErrNoDevice
	case only != "" && !slices.Contains(names, only):
		return nil, fmt.Errorf("WEFT_DEVICE=%s names none of this host's RDMA devices: %s", only, strings.Join(names, ", "))
	case only != "":
		names = []string{only}
	}

	var allowed unix.CPUSet
	_ = unix.SchedGetaffinity(0, &allowed) // if unknown, no device counts as near
	devices := make([]Device, len(names))
	for i, name := range names {
		// A software device has no such file, and is near nothing.
		mask, _ := os.ReadFile(filepath.Join(rdmamap.RdmaClassDir, name, "device", "local_cpus"))
		d := &devices[i]
		*d = Device{Name: name, Near: overlaps(string(mask), &allowed)}
		d.Err = d.queryPorts()
		if details, err := sys.InfiniBandDevice(name); err == nil {
			d.Firmware = details.FirmwareVersion
			for j, port := range d.Ports {
				d.Ports[j].Rate = details.Ports[uint(port.Number)].Rate
			}
		}
	}
	return devices, nil
}

// overlaps reports whether a CPU mask, as sysfs prints it, has any CPU of a set.
func overlaps(mask string, set *unix.CPUSet) bool {
	cpus, ok := new(big.Int).SetString(strings.ReplaceAll(strings.TrimSpace(mask), ",", ""), 16)
	for cpu := 0; ok && cpu < cpus.BitLen(); cpu++ {
		if cpus.Bit(cpu) == 1 && set.IsSet(cpu) {
			return true
		}
	}
	return false
}

func (d *Device) queryPorts() error {
	context, err := verbs.Open(d.Name)
	switch {
	case errors.Is(err, verbs.ErrNoDevice) && len(rdmamap.GetRdmaCharDevices(d.Name)) == 0:
		return errors.New("it has no device file: load ib_uverbs, or pass /dev/infiniband into the container")
	case errors.Is(err, verbs.ErrNoDevice):
		return errors.New("libibverbs does not list it: install its provider (on Debian, ibverbs-providers), " +
			"and in a container pass /dev/infiniband in")
	case err != nil:
		return err
	}
	defer context.Close()

	switch limits := context.Attributes(); {
	case context.Device().IWARP:
		return errors.New("it is an iWARP device, which Weft does not support")
	case limits.MaxSharedQueues == 0:
		return errors.New("it has no shared receive queues, which Weft needs")
	}
	for number := 1; number <= context.Attributes().Ports; number++ {
		attributes, portErr := context.Port(number)
		gids, gidErr := context.GIDs(number)
		if err := cmp.Or(portErr, gidErr); err != nil {
			return err
		}
		d.Ports = append(d.Ports, PortInfo{PortAttributes: attributes, Number: number, GIDs: gids})
	}
	return nil
}

// Counters reads a port's counters by name, both the standard ones and the driver's own.
func Counters(device string, port int) map[string]uint64 {
	// Drivers have either directory or both, so a missing one is no error.
	standard, _ := rdmamap.GetRdmaSysfsStats(device, port)
	own, _ := rdmamap.GetRdmaSysfsHwStats(device, port)
	counters := map[string]uint64{}
	for _, c := range slices.Concat(standard, own) {
		counters[c.Name] = c.Value
	}
	delete(counters, "lifespan") // a setting that lives among them
	return counters
}
