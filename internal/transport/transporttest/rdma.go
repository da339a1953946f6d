package transporttest

import (
	"bytes"
	"encoding/binary"
	"runtime"
	"runtime/debug"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/weft-hpc/weft/internal/transport"
)

func (s *suite) rdmaChecks() []check {
	return []check{
		{"ReadAndWrite", func(t *testing.T) { readAndWrite(t, s.world(t, 2), 1) }},
		{"ReadAndWriteAsleep", func(t *testing.T) { readAndWrite(t, s.sleepyWorld(t, 2), 1) }},
		{"ReadAndWriteSelf", func(t *testing.T) { readAndWrite(t, s.world(t, 2), 0) }},
		{"ManyOperations", s.manyOperations},
		{"PassiveTarget", s.passiveTarget},
		{"RetainedMemory", s.retainedMemory},
		{"RecycledMemory", s.recycledMemory},
		{"Atomics", s.atomics},
		{"Protection", s.protection},
		{"DropEndsRDMA", s.dropEndsRDMA},
	}
}

// tally is a Completion for any number of operations.
type tally struct {
	count  int
	errors []error
	then   func()
}

func (c *tally) Complete(err error) {
	c.count++
	if err != nil {
		c.errors = append(c.errors, err)
	}
	if c.then != nil {
		c.then()
	}
}

// rdma returns the capability for immediate use, which ends any sleep.
func (p *Process) rdma() transport.RDMA {
	p.asleep = false
	return p.Transport.(transport.RDMA)
}

// expose keeps buf exposed until the test ends.
func (p *Process) expose(buf []byte, access transport.Access) transport.Remote {
	region, err := p.rdma().Expose(buf, access)
	require.NoError(p.t, err)
	p.t.Cleanup(region.Release)
	return region.Remote()
}

func (w *World) await(c *tally, count int) {
	w.t.Helper()
	w.Until("the operations have completed", func() bool { return c.count >= count })
	require.Equal(w.t, count, c.count)
}

// succeed starts one operation and waits for it.
func (w *World) succeed(start func(done transport.Completion)) {
	w.t.Helper()
	var done tally
	start(&done)
	require.Zero(w.t, done.count, "an operation completed outside Poll")
	w.await(&done, 1)
	require.Empty(w.t, done.errors)
}

func at(r transport.Remote, offset int) transport.Remote {
	r.Address += uint64(offset)
	return r
}

func randomBytes(seed, size int) []byte {
	piece := pattern(0, 0, seed, min(size, transport.MaxPayload-1)).Payload
	return bytes.Repeat(piece, size/len(piece)+1)[:size]
}

func readAndWrite(t *testing.T, w *World, target int) {
	const longest, margin = 2*transport.MaxPayload + 100, 3
	origin := w.Processes[0]
	memory := make([]byte, longest+2*margin)
	remote := at(w.Processes[target].expose(memory, transport.ReadWrite), margin)
	for _, size := range []int{1, 8, 63, 64, 65, 511, 513, 1023, 1024, 1025, 4096, 4097, 65_537, longest} {
		data, back := randomBytes(size, size), make([]byte, size)
		w.succeed(func(done transport.Completion) { origin.rdma().Write(target, data, remote, done) })
		want := slices.Concat(make([]byte, margin), data, make([]byte, margin))
		require.True(t, bytes.Equal(want, memory[:len(want)]), "writing %d bytes", size)
		w.succeed(func(done transport.Completion) { origin.rdma().Read(target, back, remote, done) })
		require.True(t, bytes.Equal(data, back), "reading %d bytes", size)
	}
}

// manyOperations queues more than a send queue holds, before any connection and among messages,
// and starts as many again from the completions.
func (s *suite) manyOperations(t *testing.T) {
	const count, size = 1500, 24
	w := s.world(t, 2)
	origin := w.Processes[0]
	source, sink := randomBytes(1, count*size), make([]byte, count*size)
	from := w.Processes[1].expose(source, transport.ReadOnly)
	to := w.Processes[1].expose(sink, transport.ReadWrite)
	local := make([]byte, count*size)
	var reads, writes tally
	for i := range count {
		piece := local[i*size:][:size]
		origin.rdma().Read(1, piece, at(from, i*size), &tally{then: func() {
			reads.count++
			origin.rdma().Write(1, piece, at(to, i*size), &writes)
		}})
		if i%10 == 0 {
			origin.Post(1, i)
		}
	}
	w.await(&writes, count)
	w.Deliver()
	require.Equal(t, count, reads.count)
	require.Empty(t, writes.errors)
	require.True(t, bytes.Equal(source, sink))
}

func (s *suite) passiveTarget(t *testing.T) {
	w := s.sleepyWorld(t, 2)
	origin, memory := w.Processes[0], make([]byte, 100_000)
	remote := w.Processes[1].expose(memory, transport.ReadWrite)
	w.succeed(func(done transport.Completion) { origin.rdma().Write(1, []byte{1}, remote, done) })
	w.Processes[1].Paused = true
	data := randomBytes(1, len(memory))
	w.succeed(func(done transport.Completion) { origin.rdma().Write(1, data, remote, done) })
	require.True(t, bytes.Equal(data, memory))
}

func (s *suite) retainedMemory(t *testing.T) {
	const size = 1 << 18
	w := s.world(t, 2)
	origin, memory := w.Processes[0], randomBytes(1, size)
	remote := w.Processes[1].expose(memory, transport.ReadOnly)
	w.succeed(func(done transport.Completion) { origin.rdma().Read(1, make([]byte, 1), remote, done) })

	mapped, err := unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_ANON|unix.MAP_SHARED)
	require.NoError(t, err)
	region, err := origin.rdma().Retain(mapped)
	require.NoError(t, err)
	registered := origin.Stats().RegisteredBytes
	w.succeed(func(done transport.Completion) { origin.rdma().Read(1, mapped[100:], at(remote, 100), done) })
	require.True(t, bytes.Equal(memory[100:], mapped[100:]))
	require.Equal(t, registered, origin.Stats().RegisteredBytes)
	region.Release()
	require.NoError(t, unix.Munmap(mapped))
}

// recycledMemory would catch a registration that outlives the pages at its address.
func (s *suite) recycledMemory(t *testing.T) {
	const size = 1 << 18
	w := s.world(t, 2)
	origin, memory := w.Processes[0], make([]byte, size)
	remote := w.Processes[1].expose(memory, transport.ReadWrite)
	for round := range 4 {
		w.succeed(func(done transport.Completion) {
			origin.rdma().Write(1, randomBytes(round, size), remote, done)
			runtime.GC()
		})
		require.True(t, bytes.Equal(randomBytes(round, size), memory), "round %d", round)
		debug.FreeOSMemory()
	}

	for round := range 4 {
		mapped, err := unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_ANON|unix.MAP_PRIVATE)
		require.NoError(t, err)
		copy(mapped, randomBytes(round, size))
		w.succeed(func(done transport.Completion) { origin.rdma().Write(1, mapped, remote, done) })
		require.True(t, bytes.Equal(mapped, memory), "mapping %d", round)
		require.NoError(t, unix.Munmap(mapped))
	}
}

func (s *suite) atomics(t *testing.T) {
	const each = 100
	w := s.world(t, 3)
	if !w.Processes[0].rdma().HasAtomics() {
		t.Log("the device has no atomics")
		return
	}
	word := make([]byte, 64)
	remote := w.Processes[0].expose(word, transport.ReadWrite)
	tickets := make([]uint64, each*len(w.Processes))
	var added tally
	for i := range tickets {
		w.Processes[i/each].rdma().FetchAdd(0, &tickets[i], remote, 1, &added)
	}
	w.await(&added, len(tickets))
	require.Empty(t, added.errors)
	slices.Sort(tickets)
	for i, ticket := range tickets {
		require.EqualValues(t, i, ticket)
	}

	var old uint64
	last, origin := uint64(len(tickets)), w.Processes[1]
	w.succeed(func(done transport.Completion) { origin.rdma().CompareSwap(0, &old, remote, last+1, 7, done) })
	require.Equal(t, last, old)
	w.succeed(func(done transport.Completion) { origin.rdma().CompareSwap(0, &old, remote, last, 1<<40, done) })
	require.Equal(t, last, old)
	require.EqualValues(t, 1<<40, binary.NativeEndian.Uint64(word))
}

// protection uses a new job for each breach, because a breach may cost the connection.
func (s *suite) protection(t *testing.T) {
	const start, size = 1000, 100
	for _, c := range []struct {
		name     string
		access   transport.Access
		offset   int
		released bool
	}{
		{name: "Before", access: transport.ReadWrite, offset: -8},
		{name: "After", access: transport.ReadWrite, offset: size},
		{name: "ReadOnly", access: transport.ReadOnly},
		{name: "Released", access: transport.ReadWrite, released: true},
	} {
		t.Run(c.name, func(t *testing.T) {
			w := s.world(t, 2)
			memory := make([]byte, 4096)
			region, err := w.Processes[1].rdma().Expose(memory[start:start+size], c.access)
			require.NoError(t, err)
			remote := at(region.Remote(), c.offset)
			if c.released {
				region.Release()
			} else {
				t.Cleanup(region.Release)
			}
			var done tally
			w.Processes[0].rdma().Write(1, randomBytes(1, 8), remote, &done)
			w.await(&done, 1)
			require.Len(t, done.errors, 1)
			require.Equal(t, make([]byte, len(memory)), memory)
		})
	}
}

func (s *suite) dropEndsRDMA(t *testing.T) {
	const count = 600
	for _, connected := range []bool{false, true} {
		w := s.world(t, 3)
		origin, local := w.Processes[0], make([]byte, 4096)
		remote := w.Processes[1].expose(randomBytes(1, len(local)), transport.ReadOnly)
		if connected {
			w.succeed(func(done transport.Completion) { origin.rdma().Read(1, local, remote, done) })
		}
		var done tally
		for range count {
			origin.rdma().Read(1, local, remote, &done)
		}
		origin.Flush()
		origin.Drop(1)
		require.Equal(t, count, done.count)
		require.NotEmpty(t, done.errors)

		clear(local)
		var late tally
		origin.rdma().Read(1, local, remote, &late)
		w.await(&late, 1)
		require.Len(t, late.errors, 1)
		w.For(50 * time.Millisecond)
		require.Equal(t, count, done.count)
		require.Equal(t, make([]byte, len(local)), local, "the card wrote after Drop")
	}
}

func (s *suite) lossEndsRDMA(t *testing.T) {
	w := s.sleepyWorld(t, 2)
	origin, local := w.Processes[0], make([]byte, 4096)
	region, err := w.Processes[1].rdma().Expose(randomBytes(1, len(local)), transport.ReadOnly)
	require.NoError(t, err)
	remote := region.Remote()
	w.succeed(func(done transport.Completion) { origin.rdma().Read(1, local, remote, done) })
	region.Release()
	w.Processes[1].Exit()

	var done tally
	origin.rdma().Read(1, local, remote, &done)
	w.await(&done, 1)
	require.Len(t, done.errors, 1)
	require.Error(t, w.AwaitLoss(0, 1))
}
