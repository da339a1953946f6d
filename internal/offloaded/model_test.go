//go:build !rdma

package offloaded_test

import (
	"os"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weft-hpc/weft"
	"github.com/weft-hpc/weft/internal/offloaded"
	"github.com/weft-hpc/weft/nbc"
	"github.com/weft-hpc/weft/offload"
	"github.com/weft-hpc/weft/offload/cardmodel"
)

// faulty is this process's modelled card.
type faulty struct {
	offload.DEVX
	full atomic.Bool // it can make no more queues
	deaf atomic.Bool // its events fail
}

var card faulty

func (f *faulty) Create(in, out []byte) (uintptr, error) {
	if f.full.Load() {
		return 0, syscall.ENOMEM
	}
	return f.DEVX.Create(in, out)
}

func (f *faulty) NextEvent() (uint64, error) {
	cookie, err := f.DEVX.NextEvent()
	if f.deaf.Load() {
		return 0, syscall.EIO
	}
	return cookie, err
}

// executor is the one under test. The rdma tag makes it the software one, on a device.
const executor = "mlx5"

// These lengths are disagreed on: one for each protocol.
var disputed = []int{100, 50_000}

func init() {
	offloaded.SetMLX5(func(offload.Options) (*offload.Device, error) {
		card.DEVX = cardmodel.New(cardmodel.Options{IgnoresWait: os.Getenv("WEFT_TEST_DEFECT") != ""})
		return offload.OpenDEVX(&card)
	})
}

func TestExecutorThatCannotStartSaysWhy(t *testing.T) {
	t.Setenv("WEFT_TEST_DEFECT", "1")
	_, err := weft.Init(weft.WithOffload("mlx5"))
	require.ErrorContains(t, err, "WEFT_OFFLOAD=mlx5 cannot start")
	require.ErrorContains(t, err, "a gated send was not held back")

	t.Setenv("WEFT_DEVICE", "absent0")
	_, err = weft.Init(weft.WithOffload("software"))
	require.ErrorContains(t, err, "WEFT_OFFLOAD=software cannot start")
}

func TestFullCardFailsTheNewCommOnEveryRank(t *testing.T) {
	run(t, 4, 3, func(t *testing.T, world *weft.Comm) {
		card.full.Store(world.Rank() == 3)
		_, err := world.Dup()
		require.ErrorContains(t, err, "rank 3 cannot offload")
		require.ErrorContains(t, err, "CREATE_CQ")
		card.full.Store(false)
		c, err := world.Dup()
		require.NoError(t, err)
		exercise(t, c, 10)
	})
}

func TestFailedCardFailsOffloadedCallsEverywhere(t *testing.T) {
	run(t, 4, 3, func(t *testing.T, world *weft.Comm) {
		card.deaf.Store(world.Rank() == 3)
		// A few barriers may yet end, and not on all ranks alike.
		var err error
		for range 20 {
			if world.Rank() == 0 {
				time.Sleep(5 * time.Millisecond) // so that rank 3 sleeps on an event
			}
			err = nbc.Barrier(world).Wait()
		}
		require.ErrorContains(t, err, "rank 3 can offload no more")
		sum := []int{1}
		require.NoError(t, nbc.Allreduce(world, sum, sum, weft.Sum).Wait(), "the host's collectives go on")
		require.Equal(t, 4, sum[0])
	})
}
