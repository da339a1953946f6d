package alarm

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func TestReadableWhenRungOrWhenAnotherIs(t *testing.T) {
	r, w, err := os.Pipe()
	require.NoError(t, err)
	defer r.Close()
	a, err := New(int(r.Fd()))
	require.NoError(t, err)
	readable := func() bool {
		fds := []unix.PollFd{{Fd: int32(a.Descriptor()), Events: unix.POLLIN}}
		n, _ := unix.Poll(fds, 0)
		return n == 1
	}
	require.False(t, readable())
	a.Ring()
	a.Ring()
	require.True(t, readable())
	a.Silence()
	require.False(t, readable())
	require.NoError(t, w.Close())
	require.True(t, readable())
	require.NoError(t, a.Close())

	_, err = New(-1)
	require.ErrorIs(t, err, unix.EBADF)
}
