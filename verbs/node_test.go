//go:build rdma

package verbs_test

import (
	"context"
	"io"
	"math/rand/v2"
	"os"
	"runtime"
	"runtime/debug"
	"sync"
	"testing"
	"time"
	"weak"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/weft-hpc/weft/verbs"
)

func TestDeviceAndPort(t *testing.T) {
	r := newRig(t)
	require.Equal(t, r.device.Device(), must(verbs.Devices())[0])
	require.Equal(t, verbs.PortActive, r.port.State)
	require.Contains(t, []int{256, 512, 1024, 2048, 4096}, r.port.MTU)
	require.NotZero(t, r.device.Attributes().GUID)
	_, err := r.device.Port(r.device.Attributes().Ports + 1)
	require.ErrorIs(t, err, verbs.ErrInvalid)
	_, err = r.device.NewCompletionQueue(r.device.Attributes().MaxCompletions+1, nil)
	require.ErrorIs(t, err, verbs.ErrInvalid)
	_, err = r.domain.NewRC(verbs.QueuePairConfig{Send: must(newRig(t).device.NewCompletionQueue(1, nil))})
	require.ErrorContains(t, err, "different contexts")
}

func TestCloseInAnyOrder(t *testing.T) {
	descriptors := func() int { return len(must(os.ReadDir("/proc/self/fd"))) }
	var before int
	for seed := range uint64(12) {
		r := newRig(t)
		shared := must(r.domain.NewSharedReceiveQueue(4, 1))
		a, b := r.pair(shared)
		write := verbs.SendRequest{Op: verbs.Write, Flags: verbs.Signaled, Buffer: a.memory.Buffer(0, 8), Remote: b.memory.Remote()}
		a.do(write)

		// These go on until a closing stops them.
		var users sync.WaitGroup
		users.Go(func() {
			var err error
			for done := make([]verbs.Completion, 1); err == nil; {
				if _, err = a.PostSend(write); err == nil {
					_, err = a.queue.Wait(context.Background(), done)
				}
			}
			require.ErrorIs(t, err, verbs.ErrClosed)
		})
		users.Go(func() {
			var err error
			for err == nil {
				_, err = r.device.WaitEvent(context.Background())
			}
			require.ErrorIs(t, err, verbs.ErrClosed)
		})

		objects := []io.Closer{
			r.device, r.domain, shared, must(r.domain.NewAddressHandle(r.self)),
			a, a.queue, a.channel, a.memory, b, b.queue, b.channel, b.memory,
		}
		for _, i := range rand.New(rand.NewPCG(seed, 0)).Perm(2 * len(objects)) {
			require.NoError(t, objects[i/2].Close(), "seed %d", seed)
		}
		users.Wait()
		_, err := r.domain.Allocate(1, 0)
		require.ErrorIs(t, err, verbs.ErrClosed)
		if seed == 0 {
			before = descriptors()
		}
	}
	require.Equal(t, before, descriptors())
}

func TestRegionHoldsItsMemoryUntilClosed(t *testing.T) {
	r := newRig(t)
	a, _ := r.pair(nil)
	abandon := func() (weak.Pointer[byte], verbs.RemoteMemory) {
		data := make([]byte, 1<<20)
		return weak.Make(&data[0]), must(r.domain.Register(data, verbs.RemoteWrite)).Remote()
	}
	first, remote := abandon()
	debug.FreeOSMemory()
	a.do(verbs.SendRequest{Op: verbs.Write, Buffer: a.text(0, "w"), Remote: remote})
	require.EqualValues(t, 'w', *first.Value())

	require.NoError(t, r.domain.Close())
	runtime.GC()
	require.Nil(t, first.Value())
}

func TestReadOnlyMemory(t *testing.T) {
	r := newRig(t)
	mapped := must(unix.Mmap(-1, 0, 4096, unix.PROT_READ, unix.MAP_ANON|unix.MAP_PRIVATE))
	defer func() { require.NoError(t, unix.Munmap(mapped)) }()
	_, err := r.domain.Register(mapped, verbs.RemoteWrite)
	require.ErrorContains(t, err, "read-only")
	require.NoError(t, must(r.domain.Register(mapped, verbs.RemoteRead)).Close())
}

func TestMemlockErrorGivesLimitAndNeed(t *testing.T) {
	r := newRig(t)
	var limit unix.Rlimit
	require.NoError(t, unix.Getrlimit(unix.RLIMIT_MEMLOCK, &limit))
	require.NoError(t, unix.Setrlimit(unix.RLIMIT_MEMLOCK, &unix.Rlimit{Cur: 64 << 10, Max: limit.Max}))

	// Root is exempt, so this thread gives up its capabilities, and ends with the test.
	runtime.LockOSThread()
	require.NoError(t, unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &new([2]unix.CapUserData)[0]))
	_, err := r.domain.Allocate(1<<20, 0)
	require.ErrorIs(t, err, unix.ENOMEM)
	require.Regexp(t, "1048576 bytes: .*ibv_reg_mr.* limited to 64 KiB: .*ulimit -l", err.Error())

	_, err = newRig(t).domain.Allocate(1<<20, 0)
	require.NoError(t, err, "Open raises the soft limit")
}

func TestSolicitedNotification(t *testing.T) {
	r := newRig(t)
	a, b := r.pair(nil)
	must(b.PostReceive(verbs.ReceiveRequest{}, verbs.ReceiveRequest{}))
	require.NoError(t, b.queue.Notify(true))
	a.do(verbs.SendRequest{})
	brief, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	_, err := b.channel.Wait(brief)
	require.ErrorIs(t, err, context.DeadlineExceeded)

	a.do(verbs.SendRequest{Flags: verbs.Solicited})
	require.Same(t, b.queue, must(b.channel.Wait(r.patience())))
	require.Nil(t, must(b.channel.Next()))
}

func TestSharedQueueLimitEvent(t *testing.T) {
	r := newRig(t)
	shared := must(r.domain.NewSharedReceiveQueue(8, 1))
	a, b := r.pair(shared)
	_, err := b.PostReceive(verbs.ReceiveRequest{})
	require.ErrorIs(t, err, verbs.ErrInvalid)
	must(shared.PostReceive(make([]verbs.ReceiveRequest, 4)...))
	require.NoError(t, shared.SetLimit(3))
	for range 3 {
		a.do(verbs.SendRequest{})
		require.Equal(t, b.Number(), b.next().QueuePair)
	}
	require.Equal(t, verbs.Event{Type: verbs.EventSharedQueueLimit, SharedQueue: shared}, must(r.device.WaitEvent(r.patience())))
	_, pending, err := r.device.NextEvent()
	require.NoError(t, err)
	require.False(t, pending)
}
