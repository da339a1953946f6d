package mlx5

import (
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft-hpc/weft/offload/cardmodel"
	"github.com/weft-hpc/weft/offload/internal/card"
	"github.com/weft-hpc/weft/offload/internal/devx"
)

// failing refuses one call that acquires or changes something.
type failing struct {
	devx.Device
	calls int // before the one that fails
}

func (f *failing) now() bool {
	f.calls--
	return f.calls == -1
}

func (f *failing) Create(in, out []byte) (devx.Object, error) {
	if f.now() {
		return 0, syscall.ENOMEM
	}
	return f.Device.Create(in, out)
}

func (f *failing) Modify(object devx.Object, in, out []byte) error {
	if f.now() {
		return syscall.ENOMEM
	}
	return f.Device.Modify(object, in, out)
}

func (f *failing) Pin(memory []byte) (devx.Object, uint32, error) {
	if f.now() {
		return 0, 0, syscall.ENOMEM
	}
	return f.Device.Pin(memory)
}

func (f *failing) Subscribe(cq devx.Object, cookie uint64) error {
	if f.now() {
		return syscall.ENOMEM
	}
	return f.Device.Subscribe(cq, cookie)
}

func TestEveryFailureOfSetUpLeavesNothingBehind(t *testing.T) {
	const calls = 11 // three pins and creations, two subscriptions, three transitions
	for before := range calls + 1 {
		c, err := New(&failing{cardmodel.New(cardmodel.Options{}), before})
		require.NoError(t, err)
		q, err := c.NewQueue(card.Config{Depth: [2]int{1, 1}, Notify: func(card.Side) {}})
		if err == nil {
			err = q.Connect(q.Endpoint())
			require.NoError(t, q.Close())
		}
		if before < calls {
			require.ErrorIs(t, err, syscall.ENOMEM)
		} else {
			require.NoError(t, err)
		}
		require.NoError(t, c.Close(), "the model reports leaks")
	}
}

// The model must notice a wrong bit anywhere that matters, or passing on it would mean little.
func TestModelRefusesAStrayBit(t *testing.T) {
	c, err := New(cardmodel.New(cardmodel.Options{}))
	require.NoError(t, err)
	in := createQP.input()
	in.set(field{0x49c, 1}.in(qpContext), 1)
	_, _, err = c.create(createQP, in)
	require.ErrorContains(t, err, "CREATE_QP failed with status 0x3, syndrome 0x5eed")
	require.ErrorContains(t, c.Close(), "byte 0xab has unknown bits")
}
