//go:build integration && cgo

package mlx5

import (
	"encoding/hex"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/require"

	"github.com/weft-hpc/weft/csrc"
)

// These need a C compiler and libibverbs-dev.

func TestInstalledLibraryHasEveryFunction(t *testing.T) {
	library, err := csrc.Load(soname)
	require.NoError(t, err)
	for _, name := range functionNames {
		require.NotZero(t, library.Func("mlx5dv_"+name), name)
	}
}

func TestCallsFollowTheInstalledHeader(t *testing.T) {
	path := filepath.Join(t.TempDir(), "standin.so")
	output, err := exec.Command("cc", "-shared", "-fPIC", "-Wall", "-Werror", "-o", path, "testdata/standin.c").CombinedOutput()
	require.NoError(t, err, "%s", output)
	library, err := csrc.Load(path)
	require.NoError(t, err)
	peek := func(function string, length int) string {
		result, _ := library.Func(function).Call()
		return hex.EncodeToString(unsafe.Slice((*byte)(result.Pointer()), length))
	}
	require.Equal(t, "0000050f000123020000000800000000", peek("control_segment", 16))

	device := new(uintptr) // stands for every verbs object
	_, err = open(path, unsafe.Pointer(device), unsafe.Pointer(device))
	require.ErrorContains(t, err, "not driven by mlx5")
	*device = 1
	c, err := open(path, unsafe.Pointer(device), unsafe.Pointer(device))
	require.NoError(t, err)
	pd, eq, uar := c.Handles()
	require.Equal(t, []uint32{11, 22, 33}, []uint32{pd, eq, uar})

	out := make([]byte, 3)
	require.NoError(t, c.Command([]byte{1, 2}, out))
	require.Equal(t, []byte{1, 2, 0}, out)
	_, err = c.Create(out, out)
	require.ErrorIs(t, err, syscall.EREMOTEIO)
	object, err := c.Create([]byte{3, 4}, out)
	require.NoError(t, err)
	require.NoError(t, c.Modify(object, []byte{5, 6}, out))
	require.Equal(t, []byte{5, 6, 0}, out)

	pinned, id, err := c.Pin(out)
	require.NoError(t, err)
	require.EqualValues(t, 44, id)
	require.NoError(t, c.Unpin(pinned))

	require.NoError(t, c.Subscribe(object, 1<<40+5))
	cookie, err := c.NextEvent()
	require.NoError(t, err)
	require.EqualValues(t, 1<<40+5, cookie)
	require.NoError(t, c.Destroy(object))

	var record [4]byte
	c.Publish((*uint32)(unsafe.Pointer(&record)), 0x01020304)
	c.RingSend(0x1112131415161718)
	c.RingCQ(0x2122232425262728)
	c.Acquire()
	require.Equal(t, [4]byte{1, 2, 3, 4}, record)
	require.Equal(t, "1112131415161718", peek("send_doorbell", 8))
	require.Equal(t, "2122232425262728", peek("cq_doorbell", 8))

	vector, err := c.Vector(unsafe.Pointer(device))
	require.NoError(t, err)
	require.Equal(t, Vector{UDPPort: 0xc123, MAC: [6]byte{1, 2, 3, 4, 5, 6}, HopLimit: 64}, vector)

	require.NoError(t, c.Close())
	_, err = c.NextEvent()
	require.ErrorIs(t, err, os.ErrClosed)
}
