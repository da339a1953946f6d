package rc

import (
	"errors"
	"runtime"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/weft-hpc/weft/internal/transport"
	"github.com/weft-hpc/weft/verbs"
)

// cacheAge is how many rounds of probes an unused registration stays in the cache.
const cacheAge = 10

// registry registers the program's memory.
//
// A registration refers to pages, not addresses, so one that outlives its memory reads or writes
// the wrong pages. The cache therefore takes only the Go heap, which a registration keeps alive. It
// cannot stop a program from unmapping other memory, and caches that only under Retain's promise.
// Neither kind is open to peers.
type registry struct {
	domain  *verbs.ProtectionDomain
	atomics verbs.Access // RemoteAtomic, if the device has it
	bytes   int64        // registered now

	retained      []*registration
	cache         []*registration // the most recently used last
	cached, limit int             // bytes

	// A card answers a repeated read from memory again, and fails the connection if the key has gone.
	// Soft-RoCE runs on networks where such a repeat can come after the reader's word that it is done.
	// So there a read-only region lingers for a round of probes or two after its release.
	lingers   bool
	lingering []*registration // the oldest first
}

const maxLingering = 256

type registration struct {
	registry *registry
	region   *verbs.MemoryRegion
	writable bool
	users    int // operations, and the cache or the owner
	idle     int // rounds of probes since its last use
}

func (r *registry) open(domain *verbs.ProtectionDomain, limit int) {
	r.domain, r.limit, r.lingers = domain, limit, isSoftRoCE(domain.Context().Attributes())
	if domain.Context().Attributes().Atomics != verbs.AtomicsNone {
		r.atomics = verbs.RemoteAtomic
	}
	// Leave most of a limited allowance to queues and to exposed memory.
	var locked unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_MEMLOCK, &locked) == nil {
		r.limit = int(min(uint64(limit), locked.Cur/4))
	}
}

// register makes a registration with one user, at the cache's expense if locked memory is short.
func (r *registry) register(data []byte, access verbs.Access) (*registration, error) {
	region, err := r.domain.Register(data, access)
	if errors.Is(err, syscall.ENOMEM) && len(r.cache)+len(r.lingering) > 0 {
		r.evict(len(r.cache))
		r.expire(len(r.lingering))
		region, err = r.domain.Register(data, access)
	}
	if err != nil {
		return nil, err
	}
	r.bytes += int64(len(data))
	return &registration{registry: r, region: region, writable: access&verbs.LocalWrite != 0, users: 1}, nil
}

func (g *registration) release() {
	if g.users--; g.users == 0 && g.region.Close() == nil {
		g.registry.bytes -= int64(len(g.region.Bytes()))
	}
}

// acquire returns a registration of data for one operation, or nil if that had better copy: because
// data is short, or cannot be registered.
func (r *registry) acquire(data []byte, writable bool) *registration {
	for _, g := range r.retained {
		if g.region.Contains(data) && (g.writable || !writable) {
			g.users++
			return g
		}
	}
	for i, g := range slices.Backward(r.cache) {
		if g.region.Contains(data) {
			r.cache = append(slices.Delete(r.cache, i, i+1), g)
			g.users, g.idle = g.users+1, 0
			return g
		}
	}
	if len(data) <= registerAbove {
		return nil
	}
	keep := len(data) <= r.limit && onHeap(&data[0])
	var access verbs.Access
	if keep || writable {
		access = verbs.LocalWrite
	}
	g, _ := r.register(data, access)
	if g != nil && keep {
		for len(r.cache) == cacheEntries || r.cached+len(data) > r.limit {
			r.evict(1)
		}
		g.users++
		r.cache, r.cached = append(r.cache, g), r.cached+len(data)
	}
	return g
}

// evict drops the n least recently used. Operations that are using them keep them until they end.
func (r *registry) evict(n int) {
	for _, g := range r.cache[:n] {
		r.cached -= len(g.region.Bytes())
		g.release()
	}
	r.cache = slices.Delete(r.cache, 0, n)
}

// age lets the collector have the buffers that the program has stopped using.
func (r *registry) age() {
	r.evict(older(r.cache, cacheAge))
	r.expire(older(r.lingering, 1))
}

// older adds a round to each registration's age, and counts those beyond limit.
func older(registrations []*registration, limit int) (count int) {
	for _, g := range registrations {
		if g.idle++; g.idle > limit {
			count++
		}
	}
	return count
}

// linger takes over a user of g. What lingers besides g stays within the cache's limit.
func (r *registry) linger(g *registration) {
	keep := len(r.lingering)
	for bytes := 0; keep > 0 && len(r.lingering)-keep < maxLingering; keep-- {
		if bytes += len(r.lingering[keep-1].region.Bytes()); bytes > r.limit {
			break
		}
	}
	r.expire(keep)
	r.lingering = append(r.lingering, g)
}

// expire ends the n that have lingered longest.
func (r *registry) expire(n int) {
	for _, g := range r.lingering[:n] {
		g.release()
	}
	r.lingering = slices.Delete(r.lingering, 0, n)
}

// onHeap reports whether the collector owns p. The runtime attaches a cleanup to nothing else: it
// ignores static data, and panics at the rest.
func onHeap(p *byte) (yes bool) {
	defer func() { _ = recover() }()
	cleanup := runtime.AddCleanup(p, func(struct{}) {}, struct{}{})
	cleanup.Stop()
	return cleanup != runtime.Cleanup{}
}

// region is a registration that the core holds.
type region struct {
	*registration
	lingers, released bool
}

func (g *region) Remote() transport.Remote {
	remote := g.region.Remote()
	return transport.Remote{Address: remote.Address, Key: uint64(remote.Key)}
}

func (g *region) Release() {
	if g.released {
		return
	}
	if g.released = true; g.lingers {
		g.registry.linger(g.registration)
		return
	}
	if i := slices.Index(g.registry.retained, g.registration); i >= 0 {
		g.registry.retained = slices.Delete(g.registry.retained, i, i+1)
	}
	g.release()
}

// Expose implements transport.RDMA. Each call registers afresh, so that its key dies with Release.
func (t *Transport) Expose(buf []byte, access transport.Access) (transport.Region, error) {
	rights := verbs.RemoteRead
	if access == transport.ReadWrite {
		rights |= verbs.RemoteWrite | t.memory.atomics
	}
	g, err := t.memory.register(buf, rights)
	if err != nil {
		return nil, err
	}
	return &region{registration: g, lingers: t.memory.lingers && access == transport.ReadOnly}, nil
}

// Retain implements transport.RDMA.
func (t *Transport) Retain(buf []byte) (transport.Region, error) {
	g, err := t.memory.register(buf, verbs.LocalWrite)
	if errors.Is(err, syscall.EFAULT) { // a read-only mapping can still be written from
		g, err = t.memory.register(buf, 0)
	}
	if err != nil {
		return nil, err
	}
	t.memory.retained = append(t.memory.retained, g)
	return &region{registration: g}, nil
}
