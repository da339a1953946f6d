package verbs

import (
	"fmt"
	"os"
	"runtime"
	"sync"
	"unsafe"
)

// ProtectionDomain groups the regions, queues and address handles that may be used together.
type ProtectionDomain struct {
	node
	handles sync.RWMutex // read-held while the provider may follow an address handle
}

// NewProtectionDomain allocates a protection domain.
func (c *Context) NewProtectionDomain() (*ProtectionDomain, error) {
	pd := new(ProtectionDomain)
	return made(pd, pd.make(pd, "ibv_dealloc_pd", func() (unsafe.Pointer, error) {
		return verb("ibv_alloc_pd").create(c.address())
	}, &c.node))
}

func made[T any](object *T, err error) (*T, error) {
	if err != nil {
		return nil, err
	}
	return object, nil
}

// Context is the device that pd belongs to.
func (pd *ProtectionDomain) Context() *Context { return pd.context }

// Close frees the domain and everything in it.
func (pd *ProtectionDomain) Close() error { return pd.close() }

// Access says what may be done to a region besides reading it locally.
type Access uint32

// The kinds of access. RemoteWrite and RemoteAtomic imply LocalWrite.
const (
	LocalWrite Access = 1 << iota // needed to receive or read into the region
	RemoteWrite
	RemoteRead
	RemoteAtomic
)

// MemoryRegion is memory that the device may reach.
type MemoryRegion struct {
	node
	domain              *ProtectionDomain
	data                []byte
	pin                 runtime.Pinner
	localKey, remoteKey uint32
}

// Register registers data, which is not empty. Go memory is kept alive and in place until the
// region is closed. The caller keeps any other memory mapped until then.
func (pd *ProtectionDomain) Register(data []byte, access Access) (*MemoryRegion, error) {
	if len(data) == 0 {
		return nil, invalid("an empty buffer cannot be registered")
	}
	if access&(RemoteWrite|RemoteAtomic) != 0 {
		access |= LocalWrite
	}
	r := &MemoryRegion{domain: pd, data: data[:len(data):len(data)]}
	r.pin.Pin(&data[0])
	r.destroy = func() error {
		err := verb("ibv_dereg_mr").do(r.address())
		if err == nil {
			r.pin.Unpin()
		}
		return err
	}
	err := r.make(r, "", func() (unsafe.Pointer, error) {
		pointer, err := verb("ibv_reg_mr").create(pd.address(), addressOf(data), uintptr(len(data)), uintptr(access))
		if err == nil {
			r.localKey, r.remoteKey = (*cMRHead)(pointer).localKey, (*cMRHead)(pointer).remoteKey
		}
		return pointer, err
	}, &pd.node)
	if err != nil {
		r.pin.Unpin()
		return nil, fmt.Errorf("registering %d bytes: %w", len(data), err)
	}
	return r, nil
}

// Allocate registers size bytes of new, zeroed Go memory that starts on a page boundary.
func (pd *ProtectionDomain) Allocate(size int, access Access) (*MemoryRegion, error) {
	if size <= 0 || uint64(size) > pd.context.attributes.MaxRegionSize {
		return nil, invalid("a region of %d bytes: the device takes 1 to %d", size, pd.context.attributes.MaxRegionSize)
	}
	page := os.Getpagesize()
	data := make([]byte, size+page-1)
	return pd.Register(data[-addressOf(data)&uintptr(page-1):][:size], access)
}

// Close ends the registration. On return neither the device nor a peer can reach the memory through
// it, and requests that still name it fail.
func (r *MemoryRegion) Close() error { return r.close() }

// Bytes is the registered memory.
func (r *MemoryRegion) Bytes() []byte { return r.data }

// Buffer is length bytes of the region, from offset. It panics if they are out of range.
func (r *MemoryRegion) Buffer(offset, length int) Buffer {
	return Buffer{r.data[offset : offset+length], r}
}

// Contains reports whether all of data lies in the region.
func (r *MemoryRegion) Contains(data []byte) bool {
	offset := addressOf(data) - addressOf(r.data)
	return offset <= uintptr(len(r.data)) && len(data) <= len(r.data)-int(offset)
}

// LocalKey is the key by which the local device knows the region.
func (r *MemoryRegion) LocalKey() uint32 { return r.localKey }

// Remote names the region's first byte for peers.
func (r *MemoryRegion) Remote() RemoteMemory {
	return RemoteMemory{uint64(addressOf(r.data)), r.remoteKey}
}

// RemoteMemory names a byte of a peer's region.
type RemoteMemory struct {
	Address uint64
	Key     uint32
}

// Add names the byte that lies offset further on.
func (m RemoteMemory) Add(offset int) RemoteMemory {
	return RemoteMemory{m.Address + uint64(offset), m.Key}
}

// Buffer is the local memory of a request. An empty one is left out of the request.
type Buffer struct {
	Data   []byte
	Region *MemoryRegion // which contains Data; not needed for an Inline request
}
