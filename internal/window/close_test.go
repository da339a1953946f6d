package window

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft-hpc/weft/internal/config"
	"github.com/weft-hpc/weft/internal/core"
	"github.com/weft-hpc/weft/internal/fault"
	"github.com/weft-hpc/weft/internal/kernel"
)

func allocate(t *testing.T, world *core.Comm, bytes int) *Window {
	w, err := New(world, Spec{Element: 1, Count: bytes, Type: kernel.Uint8, Allocate: true})
	require.NoError(t, err)
	return w
}

func alone(t *testing.T, settings config.Settings) *core.Comm {
	world, err := core.Start(settings, Install)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, world.Close()) })
	return world
}

// The test stands for a goroutine that is preempted between finding its target and copying.
func TestLateTransfersTouchNothing(t *testing.T) {
	world := alone(t, config.Default())
	for _, bytes := range []int{100, 2 * shelfLimit} {
		w := allocate(t, world, bytes)
		late, err := w.target(0)
		require.NoError(t, err)
		require.NoError(t, w.Close())
		next := allocate(t, world, bytes)
		require.NoError(t, late.issue(contiguous(accumulate, kernel.Sum, []byte{1}, nil, 0)))
		require.Zero(t, next.Local()[0])
		require.ErrorIs(t, late.complete(), fault.ErrClosed)
	}
}

func TestCheckCopiesEachPutOnce(t *testing.T) {
	settings := config.Default()
	settings.Check = true
	const puts = 250
	w, src, want := allocate(t, alone(t, settings), puts+1), []byte{0}, []byte{}
	require.Less(t, testing.AllocsPerRun(puts, func() {
		src[0]++
		require.NoError(t, w.Put(src, 0, len(want)))
		require.NoError(t, w.FlushLocal(0))
		want = append(want, src[0])
	}), 5.0)
	require.NoError(t, w.Flush(0))
	require.Equal(t, want, w.Local())
}
