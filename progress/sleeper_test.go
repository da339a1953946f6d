package progress

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func TestSleeperWakesAsAsked(t *testing.T) {
	const once, never, always = 1, 2, 3
	s, err := NewSleeper()
	require.NoError(t, err)
	fds := map[int32]int{}
	for tag, interest := range map[int32]Interest{once: Once, never: Never, always: Always} {
		fds[tag], err = unix.Eventfd(1, unix.EFD_CLOEXEC) // readable throughout
		require.NoError(t, err)
		defer unix.Close(fds[tag])
		require.NoError(t, s.Add(fds[tag], tag, interest))
	}
	var wakings [][]int32
	s.Start(func(tags []int32) bool {
		if wakings = append(wakings, slices.Sorted(slices.Values(tags))); len(wakings) == 2 {
			return s.Change(fds[never], never, Once) == nil
		}
		return len(wakings) < 4
	})
	require.NoError(t, s.Close())
	require.Equal(t, [][]int32{{once, always}, {always}, {never, always}, {always}}, wakings)
}
