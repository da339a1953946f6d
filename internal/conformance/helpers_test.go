package conformance

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft-hpc/weft"
	"github.com/weft-hpc/weft/internal/mem"
	"github.com/weft-hpc/weft/nbc"
)

// scaled picks a size or a count to suit the machine: an emulator and the race detector are slow.
func scaled[T any](native, slow T) T {
	if emulated || raced {
		return slow
	}
	return native
}

func hash(values ...int) uint32 {
	h := uint64(len(values))
	for _, v := range values {
		h = (h ^ h>>29 ^ uint64(v)) * 0x9e3779b97f4a7c15
	}
	return uint32(h >> 32)
}

// noise has a prime length, so that no power of two is a period of the patterns cut from it.
var noise = func() []byte {
	b := make([]byte, 262_147)
	_, _ = rand.NewChaCha8([32]byte{}).Read(b)
	return b
}()

// pattern returns data that differs by index and by key.
func pattern[T byte | uint32 | int64](n int, key ...int) []T {
	data := make([]T, n)
	fill(mem.Bytes(data), key...)
	return data
}

func fill(b []byte, key ...int) {
	for from := int(hash(key...)) % len(noise); len(b) > 0; from = 0 {
		b = b[copy(b, noise[from:]):]
	}
}

// differ describes the first difference, since the slices are too long to print.
func differ[T comparable](want, got []T) error {
	if len(want) != len(got) {
		return fmt.Errorf("got %d elements, want %d", len(got), len(want))
	} else if bytes.Equal(mem.Bytes(want), mem.Bytes(got)) {
		return nil
	}
	for i := range want {
		if want[i] != got[i] {
			return fmt.Errorf("element %d of %d is %v, want %v", i, len(want), got[i], want[i])
		}
	}
	return nil
}

func same[T comparable](t *testing.T, want, got []T, context ...any) {
	t.Helper()
	require.NoError(t, differ(want, got), context...)
}

func ok(t *testing.T, err error, context ...any) {
	t.Helper()
	require.NoError(t, err, context...)
}

func barrier(t *testing.T, c *weft.Comm) {
	t.Helper()
	ok(t, nbc.Barrier(c).Wait())
}

// neighbours returns the ranks before and after this one in a ring.
func neighbours(c *weft.Comm) (left, right int) {
	return (c.Rank() + c.Size() - 1) % c.Size(), (c.Rank() + 1) % c.Size()
}

// ends returns the first and last ranks, which are on different hosts if any two are.
func ends(c *weft.Comm) (first, last int) { return 0, c.Size() - 1 }

// shared returns a copy of data in memory from weft.Alloc.
func shared[T any](t *testing.T, c *weft.Comm, data []T) []T {
	t.Helper()
	buf, err := weft.Alloc[T](c, len(data))
	ok(t, err)
	t.Cleanup(func() { ok(t, weft.Free(c, buf)) })
	copy(buf, data)
	return buf
}

// firstRanks returns a communicator of n ranks, and nil to the others.
func firstRanks(t *testing.T, c *weft.Comm, n int) *weft.Comm {
	t.Helper()
	sub, err := c.Split(min(0, n-1-c.Rank()), 0)
	ok(t, err)
	t.Cleanup(func() { ok(t, sub.Close()) })
	return sub
}

// boundaries returns lengths in bytes on both sides of every limit between protocols.
func boundaries() []int {
	lengths := []int{0, 1, 23, 24, 25, 47, 48, 49, 960, 992, 1000}
	for n := 32; n <= scaled(4<<20, 1<<20); n *= scaled(2, 8) {
		lengths = append(lengths, n-1, n, n+1)
	}
	return append(lengths, scaled([]int{3<<20 + 5}, []int{1024, 1025, 1<<20 + 1})...)
}

// everyone gathers one value from each rank.
func everyone[T any](t *testing.T, c *weft.Comm, own T) []T {
	t.Helper()
	all := make([]T, c.Size())
	ok(t, nbc.Allgather(c, all, []T{own}).Wait())
	return all
}

func repeat[T any](v T, n int) []T { return slices.Repeat([]T{v}, n) }
