package cma

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"reflect"
	"slices"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
	"pgregory.net/rapid"

	"github.com/weft-hpc/weft/internal/mem"
)

var self = os.Getpid()

func randomBytes(seed byte, length int) []byte {
	b := make([]byte, length)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(b)
	return b
}

func mapped(t testing.TB, length int) []byte {
	t.Helper()
	b, err := unix.Mmap(-1, 0, length, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS|unix.MAP_NORESERVE)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, unix.Munmap(b)) })
	return b
}

func TestAnotherProcess(t *testing.T) {
	pid, address := startTarget(t, nil)
	for i, length := range []int{0, 1, maxBytes - 1, maxBytes, maxBytes + 1, targetBytes - 3} {
		sent, received := randomBytes(byte(i), length), make([]byte, length)
		require.NoError(t, Write(pid, sent, address+3))
		require.NoError(t, Read(pid, received, address+3))
		assert.True(t, bytes.Equal(sent, received), length)
	}
}

// cut returns pieces of b that hold total bytes, some of them empty, with gaps between them.
func cut(t *rapid.T, b []byte, total int) (pieces [][]byte) {
	random := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
	longest := total/rapid.SampledFrom([]int{1, 3, maxSpans, 10 * maxSpans}).Draw(t, "pieces") + 1
	pieces = make([][]byte, rapid.SampledFrom([]int{0, 1, 2 * maxSpans}).Draw(t, "empty"))
	for total > 0 {
		length := min(total, random.IntN(longest+1))
		pieces, b, total = append(pieces, b[:length]), b[length+min(length, 1):], total-length
	}
	random.Shuffle(len(pieces), reflect.Swapper(pieces))
	return pieces
}

func TestVectors(t *testing.T) {
	const most = 2*maxBytes + 100
	source, target := randomBytes(1, 2*most), make([]byte, 2*most)
	spansOf := func(pieces [][]byte) (spans []Span) {
		for _, b := range pieces {
			spans = append(spans, Span{mem.Address(b), len(b)})
		}
		return spans
	}
	rapid.Check(t, func(t *rapid.T) {
		clear(target)
		total := rapid.OneOf(rapid.IntRange(0, most), rapid.Just(most)).Draw(t, "total")
		from, to := cut(t, source, total), cut(t, target, total)
		if rapid.Bool().Draw(t, "write") {
			require.NoError(t, WriteVector(self, from, spansOf(to)))
		} else {
			require.NoError(t, ReadVector(self, to, spansOf(from)))
		}
		want := slices.Concat(from...)
		require.True(t, bytes.Equal(want, slices.Concat(to...)))
		require.Equal(t, len(target)-total+bytes.Count(want, []byte{0}), bytes.Count(target, []byte{0}), "a gap was written")
	})
}

// One system call moves at most 2 GiB less a page. Here every local slice is the same memory, and the
// remote memory is mostly untouched, so the test needs little.
func TestBeyondTwoGiB(t *testing.T) {
	remote, scratch, tail := mapped(t, 2<<30+100), make([]byte, 1<<20), make([]byte, 100)
	copy(remote[2<<30:], randomBytes(1, 100))
	local := append(slices.Repeat([][]byte{scratch}, 2<<10), tail)
	require.NoError(t, ReadVector(self, local, []Span{{mem.Address(remote), len(remote)}}))
	assert.Equal(t, randomBytes(1, 100), tail)
}

func TestShortCountEndsAtTheFault(t *testing.T) {
	page := os.Getpagesize()
	remote, local := mapped(t, 3*page), make([]byte, 3*page)
	require.NoError(t, unix.Mprotect(remote[2*page:], unix.PROT_NONE))
	address := mem.Address(remote)
	for _, err := range []error{
		Read(self, local, address),
		Write(self, local, address),
		ReadVector(self, [][]byte{local[:5], local[5:]}, []Span{{address, page}, {address + uintptr(page), 2 * page}}),
	} {
		assert.ErrorIs(t, err, unix.EFAULT)
		var failure *Error
		require.ErrorAs(t, err, &failure)
		assert.Equal(t, address+uintptr(2*page), failure.Address)
	}
}

func TestBadArguments(t *testing.T) {
	b := []byte{1, 2}
	for _, pid := range []int{0, -1, math.MaxInt32, 1<<32 + self} {
		assert.ErrorIs(t, Read(pid, b, mem.Address(b)), unix.ESRCH)
	}
	assert.ErrorContains(t, Write(self, b, 0), fmt.Sprintf("process_vm_writev of process %d at 0x0", self))
	for _, spans := range [][]Span{nil, {{8, 3}}, {{8, 3}, {8, -1}}, {{8, math.MaxInt}, {8, math.MaxInt}, {8, 4}}} {
		assert.ErrorIs(t, ReadVector(self, [][]byte{b}, spans), unix.EINVAL)
	}
	assert.NoError(t, WriteVector(self, nil, nil))
}

func TestNoAllocation(t *testing.T) {
	address := mem.Address(mapped(t, 64))
	assert.Zero(t, testing.AllocsPerRun(10, func() {
		var local [64]byte
		spans := []Span{{address, 32}, {address, 32}}
		if errors.Join(Read(self, local[:], address), Write(self, local[:], address),
			ReadVector(self, [][]byte{local[:]}, spans), WriteVector(self, [][]byte{local[:]}, spans)) != nil {
			t.Error("a transfer failed")
		}
	}))
}

func BenchmarkRead(b *testing.B) {
	pid, address := startTarget(b, nil)
	for _, length := range []int{8, 16 << 10, 256 << 10, targetBytes} {
		local := make([]byte, length)
		require.NoError(b, Write(pid, local, address))
		run := func(name string, read func() error) {
			b.Run(fmt.Sprint(name, "/", length), func(b *testing.B) {
				b.SetBytes(int64(length))
				for b.Loop() {
					if err := read(); err != nil {
						b.Fatal(err)
					}
				}
			})
		}
		here, there := []unix.Iovec{{Base: &local[0], Len: uint64(length)}}, []Span{{address, length}}
		run("syscall", func() error {
			_, _, errno := unix.RawSyscall6(unix.SYS_PROCESS_VM_READV, uintptr(pid),
				uintptr(unsafe.Pointer(&here[0])), 1, uintptr(unsafe.Pointer(&there[0])), 1, 0)
			if errno != 0 {
				return errno
			}
			return nil
		})
		run("Read", func() error { return Read(pid, local, address) })
		run("ReadVector", func() error { return ReadVector(pid, [][]byte{local}, there) })
	}
}
