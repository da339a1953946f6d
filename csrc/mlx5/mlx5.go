// Package mlx5 calls the DEVX functions of libmlx5, which it loads at run time, and rings a
// ConnectX card's doorbells. It needs no header or library at build time.
//
// It is for Weft's own packages and promises no stability. Programs use package offload.
package mlx5

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/weft-hpc/weft/csrc"
)

const soname = "libmlx5.so.1"

// The functions that we call, by their names after "mlx5dv_".
const (
	isSupported    = "is_supported"
	initObject     = "init_obj"
	generalCommand = "devx_general_cmd"
	createObject   = "devx_obj_create"
	modifyObject   = "devx_obj_modify"
	destroyObject  = "devx_obj_destroy"
	pinMemory      = "devx_umem_reg"
	unpinMemory    = "devx_umem_dereg"
	allocateUAR    = "devx_alloc_uar"
	freeUAR        = "devx_free_uar"
	queryEQ        = "devx_query_eqn"
	createChannel  = "devx_create_event_channel"
	destroyChannel = "devx_destroy_event_channel"
	subscribe      = "devx_subscribe_devx_event"
)

var functionNames = []string{
	isSupported, initObject, generalCommand, createObject, modifyObject, destroyObject, pinMemory,
	unpinMemory, allocateUAR, freeUAR, queryEQ, createChannel, destroyChannel, subscribe,
}

// Constants of mlx5dv.h and verbs.h.
const (
	slotAH, slotPD   = 5, 6 // in struct mlx5dv_obj, and the bits that select them
	uarCombining     = 0
	uarUncached      = 1
	omitEventData    = 1
	eventCompletion  = 0
	accessLocalWrite = 1
	cqDoorbell       = 0x20 // within the UAR
)

// uar is the start of struct mlx5dv_devx_uar.
type uar struct {
	register, base unsafe.Pointer
	page           uint32
}

// Context is DEVX on an open verbs device. Its methods are safe for concurrent use.
type Context struct {
	functions map[string]csrc.Func
	context   uintptr
	pd, eq    uint32
	uar       *uar
	channel   unsafe.Pointer
	events    *os.File // a duplicate of the channel's descriptor, in the runtime's poller
}

// Open prepares DEVX on an ibv_context and one of its ibv_pds, which must outlive the result.
func Open(context, pd unsafe.Pointer) (*Context, error) { return open(soname, context, pd) }

func open(name string, context, pd unsafe.Pointer) (*Context, error) {
	library, err := csrc.Load(name)
	if errors.Is(err, csrc.ErrNoCgo) {
		return nil, err
	} else if err != nil {
		return nil, fmt.Errorf("%w: install rdma-core's providers (on Debian, ibverbs-providers)", err)
	}
	c := &Context{functions: map[string]csrc.Func{}, context: uintptr(context)}
	for _, function := range functionNames {
		if c.functions[function] = library.Func("mlx5dv_" + function); c.functions[function] == 0 {
			return nil, fmt.Errorf("%s lacks mlx5dv_%s: install rdma-core 32 or later", name, function)
		}
	}
	device := *(*uintptr)(context) // the first field of struct ibv_context
	if supported, _ := c.functions[isSupported].Call(device); uint8(supported) == 0 {
		return nil, errors.New("the device is not driven by mlx5")
	}
	if err := c.prepare(pd); err != nil {
		return nil, errors.Join(fmt.Errorf("%w: DEVX needs Linux 5.3 or later and firmware that allows user contexts", err), c.Close())
	}
	return c, nil
}

func (c *Context) prepare(pd unsafe.Pointer) error {
	described, err := c.describe(slotPD, pd)
	if err != nil {
		return err
	}
	c.pd = *(*uint32)(unsafe.Pointer(described))

	eq := new(uint32)
	if err := c.do(queryEQ, c.context, 0, uintptr(unsafe.Pointer(eq))); err != nil {
		return err
	}
	c.eq = *eq

	page, err := c.create(allocateUAR, c.context, uarUncached)
	if err != nil { // older kernels map only write-combining pages, and some guests only the others
		if page, err = c.create(allocateUAR, c.context, uarCombining); err != nil {
			return err
		}
	}
	c.uar = (*uar)(page)

	if c.channel, err = c.create(createChannel, c.context, omitEventData); err != nil {
		return err
	}
	fd, err := unix.FcntlInt(uintptr(*(*int32)(c.channel)), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return err
	}
	err = unix.SetNonblock(fd, true)
	c.events = os.NewFile(uintptr(fd), "DEVX events")
	return err
}

// describe returns what mlx5dv_init_obj says of a verbs object: a value, then a mask of extensions.
func (c *Context) describe(slot int, object unsafe.Pointer) (*[2]uintptr, error) {
	out := new([2]uintptr)
	var pinner runtime.Pinner
	defer pinner.Unpin()
	pinner.Pin(out)
	var request [slotPD + 1]struct{ in, out unsafe.Pointer }
	request[slot].in, request[slot].out = object, unsafe.Pointer(out)
	return out, c.do(initObject, uintptr(unsafe.Pointer(&request)), 1<<slot)
}

// create calls a function that returns an object, or nil and errno.
//
//go:uintptrescapes
func (c *Context) create(function string, arguments ...uintptr) (unsafe.Pointer, error) {
	result, code := c.functions[function].Call(arguments...)
	if result == 0 {
		return nil, fmt.Errorf("mlx5dv_%s: %w", function, code)
	}
	return result.Pointer(), nil
}

// do calls a function that returns zero or an error.
//
//go:uintptrescapes
func (c *Context) do(function string, arguments ...uintptr) error {
	result, errno := c.functions[function].Call(arguments...)
	if code, failed := result.Failure(errno); failed {
		return fmt.Errorf("mlx5dv_%s: %w", function, code)
	}
	return nil
}

// Handles are the numbers of the protection domain, the first event queue and the UAR.
func (c *Context) Handles() (pd, eq, uar uint32) { return c.pd, c.eq, c.uar.page }

// Command runs a firmware command that makes no object.
func (c *Context) Command(in, out []byte) error {
	return c.do(generalCommand, c.context, uintptr(unsafe.Pointer(&in[0])), uintptr(len(in)), uintptr(unsafe.Pointer(&out[0])), uintptr(len(out)))
}

// Create runs a firmware command that makes an object.
func (c *Context) Create(in, out []byte) (uintptr, error) {
	object, err := c.create(createObject, c.context, uintptr(unsafe.Pointer(&in[0])), uintptr(len(in)), uintptr(unsafe.Pointer(&out[0])), uintptr(len(out)))
	return uintptr(object), err
}

// Modify runs a firmware command on an object.
func (c *Context) Modify(object uintptr, in, out []byte) error {
	return c.do(modifyObject, object, uintptr(unsafe.Pointer(&in[0])), uintptr(len(in)), uintptr(unsafe.Pointer(&out[0])), uintptr(len(out)))
}

// Destroy frees an object.
func (c *Context) Destroy(object uintptr) error { return c.do(destroyObject, object) }

// Pin lets the card read and write memory, which stays mapped until Unpin.
func (c *Context) Pin(memory []byte) (object uintptr, id uint32, err error) {
	pinned, err := c.create(pinMemory, c.context, uintptr(unsafe.Pointer(&memory[0])), uintptr(len(memory)), accessLocalWrite)
	if err != nil {
		return 0, 0, err
	}
	return uintptr(pinned), *(*uint32)(pinned), nil
}

// Unpin undoes Pin.
func (c *Context) Unpin(object uintptr) error { return c.do(unpinMemory, object) }

// Subscribe makes NextEvent return cookie for each event of a completion queue.
func (c *Context) Subscribe(cq uintptr, cookie uint64) error {
	events := [1]uint16{eventCompletion}
	return c.do(subscribe, uintptr(c.channel), cq, unsafe.Sizeof(events), uintptr(unsafe.Pointer(&events)), uintptr(cookie))
}

// NextEvent parks the goroutine until there is an event or the context is closed.
func (c *Context) NextEvent() (uint64, error) {
	var cookie [8]byte // all of an event, on a channel that omits the data
	_, err := c.events.Read(cookie[:])
	return binary.NativeEndian.Uint64(cookie[:]), err
}

// Publish stores value, big-endian, after all earlier stores as the card sees them.
func (*Context) Publish(record *uint32, value uint32) { publish(record, value) }

// RingSend writes value, big-endian, to the doorbell of send queues.
func (c *Context) RingSend(value uint64) { ring(c.uar.register, value) }

// RingCQ writes value, big-endian, to the doorbell of completion queues.
func (c *Context) RingCQ(value uint64) { ring(unsafe.Add(c.uar.base, cqDoorbell), value) }

// Acquire keeps later loads from the card's memory after earlier ones.
func (*Context) Acquire() { acquire() }

// Vector holds the parts of an address vector that libmlx5 and the kernel work out.
type Vector struct {
	UDPPort  uint16 // on InfiniBand, the LID
	MAC      [6]byte
	HopLimit uint8
}

// Vector reads the address vector of an ibv_ah.
func (c *Context) Vector(handle unsafe.Pointer) (Vector, error) {
	described, err := c.describe(slotAH, handle)
	if err != nil {
		return Vector{}, err
	}
	av := *(**[48]byte)(unsafe.Pointer(described)) // struct mlx5_wqe_av
	return Vector{UDPPort: binary.BigEndian.Uint16(av[14:]), MAC: [6]byte(av[20:]), HopLimit: av[27]}, nil
}

// Close frees the event channel and the UAR, once every object has been destroyed.
func (c *Context) Close() (err error) {
	if c.events != nil {
		err = c.events.Close()
	}
	if c.channel != nil {
		_, _ = c.functions[destroyChannel].Call(uintptr(c.channel)) // returns void
	}
	if c.uar != nil {
		_, _ = c.functions[freeUAR].Call(uintptr(unsafe.Pointer(c.uar))) // returns void
	}
	return err
}
