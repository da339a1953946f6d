package host

import (
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestHeldMappingsEndWithTheirHolder(t *testing.T) {
	h := joinAll(t, 1)[0].Heap
	place := h.Reserve(1)
	other, err := h.Map(place, 1)
	require.NoError(t, err)
	held, err := h.Map(place, 1)
	require.NoError(t, err)
	user := new(struct {
		*Heap
		Holder
	})
	h.Hold(held, &user.Holder)
	held[0] = 1
	require.False(t, user.Severed())

	h.Unmap(held)
	runtime.GC()
	held[0] = 2
	require.EqualValues(t, 1, other[0])
	require.Positive(t, standIns.Load())
	require.True(t, user.Severed())
	require.Eventually(t, func() bool {
		runtime.GC()
		return standIns.Load() == 0
	}, time.Minute, time.Millisecond)
}
