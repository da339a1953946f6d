package host

import (
	"bytes"
	"errors"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
	"pgregory.net/rapid"

	"github.com/weft-hpc/weft/internal/mem"
)

func heapMappings(t *testing.T) int {
	t.Helper()
	maps, err := os.ReadFile("/proc/self/maps")
	require.NoError(t, err)
	return strings.Count(string(maps), "/memfd:weft")
}

// backed returns the bytes of memory that the heap's file holds.
func backed(t *testing.T, h *Heap) int {
	t.Helper()
	var stat unix.Stat_t
	require.NoError(t, unix.Fstat(h.fd, &stat))
	return int(stat.Blocks) * 512
}

func TestPlacesAreSharedAndSparse(t *testing.T) {
	groups := joinAll(t, 3)
	owner, other := groups[2].Heap, groups[0].Heap
	var places []Place
	for _, g := range groups {
		assert.Equal(t, owner.Home(g.Index), g.Heap.Home(g.Index))
		assert.GreaterOrEqual(t, g.Heap.Reserve(0), g.Heap.Home(g.Index)+HomeSize)
		places = append(places, g.Heap.Home(g.Index), g.Heap.Reserve(0), g.Heap.Reserve(1), g.Heap.Reserve(1<<40))
	}
	assert.IsIncreasing(t, append([]Place{0}, places...))
	assert.Zero(t, backed(t, owner))

	const size = 5<<20 + 100
	place := owner.Reserve(size)
	require.NoError(t, owner.Commit(place, size))
	assert.GreaterOrEqual(t, backed(t, owner), size)
	here, err := owner.Map(place, size)
	require.NoError(t, err)
	there, err := other.Map(place, size)
	require.NoError(t, err)
	here[size-1] = 7
	assert.EqualValues(t, 7, there[size-1])
	other.Discard(place, size)
	assert.Zero(t, backed(t, owner))
	assert.Zero(t, here[size-1])

	mapped := heapMappings(t)
	owner.Unmap(here)
	owner.Unmap(here)
	owner.Unmap(make([]byte, 1))
	assert.Equal(t, mapped-1, heapMappings(t))
}

func TestTooMuchMemory(t *testing.T) {
	h := joinAll(t, 1)[0].Heap
	for _, size := range []int{1 << 45, 1 << 60, math.MaxInt} {
		_, allocErr := h.Alloc(size)
		for _, err := range []error{allocErr, h.Commit(h.Reserve(size), size)} {
			assert.ErrorIs(t, err, unix.ENOMEM)
			assert.ErrorContains(t, err, strconv.Itoa(size)+" bytes")
		}
	}
	_, err := h.Alloc(-1)
	assert.Error(t, err)
	assert.Zero(t, backed(t, h))
	_, err = h.Alloc(1)
	assert.NoError(t, err)
}

func TestAllocationsAreZeroedAlignedAndDisjoint(t *testing.T) {
	groups := joinAll(t, 2)
	h, peer := groups[0].Heap, groups[1].Heap
	rapid.Check(t, func(t *rapid.T) {
		var live [][]byte
		free := func(i int) {
			require.Equal(t, len(live[i]), bytes.Count(live[i], live[i][:1]), "another allocation overlapped it")
			require.NoError(t, h.Free(live[i]))
			require.Error(t, h.Free(live[i]))
			live = slices.Delete(live, i, i+1)
		}
		for step := range 20 {
			if len(live) > 0 && rapid.IntRange(0, 2).Draw(t, "action") == 0 {
				free(rapid.IntRange(0, len(live)-1).Draw(t, "victim"))
				continue
			}
			size := rapid.IntRange(1, maxSlot+5000).Draw(t, "size")
			b, err := h.Alloc(size)
			require.NoError(t, err)
			require.Equal(t, []int{size, size, size}, []int{len(b), cap(b), bytes.Count(b, []byte{0})})
			require.Zero(t, mem.Address(b)%alignment)
			copy(b, bytes.Repeat([]byte{byte(step + 1)}, size))
			live = append(live, b)

			chunk, offset, ok := h.Locate(b[size/2:])
			require.True(t, ok)
			seen, err := peer.Attach(chunk)
			require.NoError(t, err)
			require.True(t, bytes.Equal(b, seen[offset-size/2:][:size]))
		}
		for len(live) > 0 {
			free(0)
		}
	})
}

func TestFreeRefusesWrongSlices(t *testing.T) {
	h := joinAll(t, 1)[0].Heap
	for _, size := range []int{200, 3 << 20} {
		b, err := h.Alloc(size)
		require.NoError(t, err)
		for _, part := range [][]byte{b[:0], b[1:], b[64:], b[:size-1]} {
			assert.ErrorContains(t, h.Free(part), "whole slice")
		}
		assert.ErrorContains(t, h.Free(make([]byte, size)), "not from Alloc")
		assert.NoError(t, h.Free(b))
		assert.ErrorContains(t, h.Free(b), "freed already")
	}
	empty, err := h.Alloc(0)
	require.NoError(t, err)
	assert.NoError(t, h.Free(empty))
	for _, foreign := range [][]byte{nil, empty, make([]byte, 8)} {
		_, _, ok := h.Locate(foreign)
		assert.False(t, ok)
	}
}

func TestAMillionAllocations(t *testing.T) {
	h := joinAll(t, 1)[0].Heap
	before := heapMappings(t)
	all := make([][]byte, 1_000_000)
	var err error
	for i := 0; i < len(all) && err == nil; i++ {
		all[i], err = h.Alloc(8)
	}
	require.NoError(t, err)
	assert.Less(t, heapMappings(t)-before, 32)
	for _, b := range all {
		err = errors.Join(err, h.Free(b))
	}
	require.NoError(t, err)
	assert.LessOrEqual(t, backed(t, h), minSlab)
}

func TestConcurrentAllocations(t *testing.T) {
	h := joinAll(t, 1)[0].Heap
	var workers sync.WaitGroup
	for worker := range 4 {
		workers.Go(func() {
			for i := range 200 {
				b, err := h.Alloc(1 + (i*7919+worker)%(2*minSlab))
				_, _, ok := h.Locate(b)
				assert.True(t, ok)
				assert.NoError(t, errors.Join(err, h.Free(b)))
			}
		})
	}
	workers.Wait()
}

func TestOnChunk(t *testing.T) {
	h := joinAll(t, 1)[0].Heap
	before := heapMappings(t)
	registered, refusal := 0, errors.New("no room on the card")
	h.OnChunk = func(chunk []byte) (func(), error) {
		if len(chunk) > 4<<20 {
			return nil, refusal
		}
		registered++
		return func() { registered -= 1 + int(chunk[0]) }, nil // It must still be mapped.
	}
	_, err := h.Alloc(5 << 20)
	assert.ErrorIs(t, err, refusal)
	assert.Zero(t, backed(t, h))
	var last []byte
	for _, size := range []int{10, 20, 2 << 20} {
		last, err = h.Alloc(size)
		require.NoError(t, err)
	}
	assert.Equal(t, 2, registered)
	require.NoError(t, h.Free(last))
	assert.Equal(t, 1, registered)

	require.NoError(t, h.Close())
	assert.Zero(t, registered)
	assert.Equal(t, before, heapMappings(t))
	_, err = h.Alloc(10)
	assert.ErrorIs(t, err, errClosed)
	_, err = h.Attach(Chunk{h.Home(0), 1})
	assert.ErrorIs(t, err, errClosed)
}

func TestAttachIsBounded(t *testing.T) {
	h := joinAll(t, 1)[0].Heap
	before := heapMappings(t)
	var chunk Chunk
	for range 2 * maxAttached {
		chunk = Chunk{h.Reserve(1 << 20), 100}
		_, err := h.Attach(chunk)
		require.NoError(t, err)
	}
	assert.Equal(t, maxAttached, heapMappings(t)-before)
	assert.Zero(t, testing.AllocsPerRun(100, func() { _, _ = h.Attach(chunk) }))
}

func BenchmarkLocate(b *testing.B) {
	h := joinAll(b, 1)[0].Heap
	var shared []byte
	for size := range 20 {
		shared, _ = h.Alloc(64 << (size % 16))
	}
	for name, buffer := range map[string][]byte{"shared": shared, "ordinary": make([]byte, 64)} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				h.Locate(buffer)
			}
		})
	}
}
