package verbs

import (
	"encoding/binary"
	"errors"
	"fmt"
	"sync"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/weft-hpc/weft/csrc"
)

// Device is an RDMA adapter of this host.
type Device struct {
	Name  string // such as "mlx5_0"
	IWARP bool   // such a device connects through rdma_cm only, which this package does not bind
}

// Devices lists the adapters for which a provider is installed. A kernel without RDMA has none.
func Devices() ([]Device, error) {
	var devices []Device
	err := withDevices(func(list []*cDeviceHead) error {
		for _, d := range list {
			devices = append(devices, d.device())
		}
		return nil
	})
	return devices, err
}

func (d *cDeviceHead) device() Device {
	return Device{Name: unix.ByteSliceToString(d.name[:]), IWARP: d.transportType == transportIWARP}
}

func withDevices(f func([]*cDeviceHead) error) error {
	if _, err := library(); err != nil {
		return err
	}
	var count int32
	list, err := verb("ibv_get_device_list").create(uintptr(unsafe.Pointer(&count)))
	if errors.Is(err, syscall.ENOSYS) {
		return f(nil)
	} else if err != nil {
		return err
	}
	defer verb("ibv_free_device_list").function().Call(uintptr(list)) //nolint:errcheck // It returns void.
	return f(unsafe.Slice((**cDeviceHead)(list), count))
}

// Context is an open device.
type Context struct {
	node
	device     Device
	attributes DeviceAttributes
	verbs      cContextHead // the provider's fast paths
	events     waiter

	graph  sync.Mutex // guards the dependencies between the context's objects
	owners sync.Map   // from the address of a C object to its wrapper
}

// openContexts keeps every registration reachable, even if the program drops it.
var openContexts sync.Map

// Open opens the named device, or the first if name is empty. Since queues and regions count as
// locked memory, it raises the process's soft limit on that to the hard limit.
func Open(name string) (*Context, error) {
	c := new(Context)
	err := withDevices(func(list []*cDeviceHead) error {
		var names []string
		for _, d := range list {
			if c.device = d.device(); name == "" || name == c.device.Name {
				pointer, err := verb("ibv_open_device").create(uintptr(unsafe.Pointer(d)))
				c.object = csrc.Wrap(pointer)
				return err
			}
			names = append(names, c.device.Name)
		}
		if len(names) == 0 {
			return fmt.Errorf("%w: load the adapter's driver and install its provider (on Debian, ibverbs-providers)", ErrNoDevice)
		}
		return fmt.Errorf("%w named %q: this host has %q", ErrNoDevice, name, names)
	})
	if err != nil {
		return nil, err
	}
	c.context, c.verbs = c, *head[cContextHead](&c.node)
	c.destroy = func() error {
		c.events.close()
		openContexts.Delete(c)
		return verb("ibv_close_device").do(c.address())
	}
	openContexts.Store(c, nil)
	if err := errors.Join(c.events.open(c.verbs.asyncFD), c.queryAttributes(), raiseMemlock()); err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

func raiseMemlock() error {
	var limit unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_MEMLOCK, &limit); err != nil || limit.Cur == limit.Max {
		return err
	}
	limit.Cur = limit.Max
	return unix.Setrlimit(unix.RLIMIT_MEMLOCK, &limit)
}

// Close closes the device and every object made from it. Waiters return ErrClosed.
func (c *Context) Close() error { return c.close() }

// Device is the adapter that was opened.
func (c *Context) Device() Device { return c.device }

// Attributes are the device's identity and limits.
func (c *Context) Attributes() DeviceAttributes { return c.attributes }

// DeviceAttributes are a device's identity and limits. No device states its limit on inline data:
// see [Capacity].
type DeviceAttributes struct {
	Firmware     string
	GUID         uint64
	Vendor, Part uint32
	Ports        int // numbered from 1
	Atomics      Atomicity

	MaxRegions    int
	MaxRegionSize uint64

	MaxQueuePairs     int
	MaxQueueDepth     int // requests in one queue of a queue pair
	MaxBuffers        int // in one request
	MaxInitiatorReads int // reads and atomics that a queue pair may have outstanding
	MaxResponderReads int // and that it can serve at once

	MaxCompletionQueues int
	MaxCompletions      int // entries in one completion queue

	MaxSharedQueues  int // zero if the device has no shared receive queues
	MaxSharedDepth   int
	MaxSharedBuffers int

	MaxAddressHandles      int
	MaxMulticastGroups     int // zero if the device has no multicast
	MaxMulticastQueuePairs int // in one group
}

// Atomicity says against what a device's atomic operations are atomic.
type Atomicity int

// The kinds of atomicity.
const (
	AtomicsNone   Atomicity = iota // the device has no atomics
	AtomicsDevice                  // against those of the same device
	AtomicsGlobal                  // against processors and other devices too
)

func (c *Context) queryAttributes() error {
	var a cDeviceAttr
	err := verb("ibv_query_device").do(c.address(), uintptr(unsafe.Pointer(&a)))
	c.attributes = DeviceAttributes{
		Firmware: unix.ByteSliceToString(a.firmware[:]), GUID: binary.BigEndian.Uint64(a.guid[:]),
		Vendor: a.vendor, Part: a.part, Ports: int(a.ports), Atomics: Atomicity(a.atomics),
		MaxRegions: int(a.maxMR), MaxRegionSize: a.maxRegionSize,
		MaxQueuePairs: int(a.maxQP), MaxQueueDepth: int(a.maxWR), MaxBuffers: int(a.maxSGE),
		MaxInitiatorReads: int(a.maxInitiatorReads), MaxResponderReads: int(a.maxResponderReads),
		MaxCompletionQueues: int(a.maxCQ), MaxCompletions: int(a.maxCQE),
		MaxSharedQueues: int(a.maxSRQ), MaxSharedDepth: int(a.maxSRQWR), MaxSharedBuffers: int(a.maxSRQSGE),
		MaxAddressHandles:  int(a.maxAH),
		MaxMulticastGroups: int(a.maxGroups), MaxMulticastQueuePairs: int(a.maxGroupSize),
	}
	return err
}
