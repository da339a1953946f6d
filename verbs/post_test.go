//go:build rdma

package verbs_test

import (
	"encoding/binary"
	"net/netip"
	"runtime"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weft-hpc/weft/verbs"
)

func TestSendGathersAndScatters(t *testing.T) {
	a, b := newRig(t).pair(nil)
	must(b.PostReceive(verbs.ReceiveRequest{ID: 9, Buffer: b.memory.Buffer(0, 3), More: []verbs.Buffer{b.memory.Buffer(100, 50)}}))
	sent := a.do(verbs.SendRequest{
		ID: 4, Op: verbs.SendImmediate, Immediate: 0x01020304, Buffer: a.text(0, "warp "), More: []verbs.Buffer{{}, a.text(50, "and weft")},
	})
	require.NoError(t, sent.Err())
	require.Equal(t, []any{uint64(4), verbs.CompletedSend, a.Number()}, []any{sent.ID, sent.Kind, sent.QueuePair})
	got := b.next()
	require.Equal(t, []any{uint64(9), verbs.Received, uint32(13), uint32(0x01020304)}, []any{got.ID, got.Kind, got.Length, got.Immediate})
	require.NotZero(t, got.Flags&verbs.HasImmediate)
	require.Equal(t, "warp and weft", string(b.memory.Bytes()[:3])+string(b.memory.Bytes()[100:110]))
}

func TestOneSided(t *testing.T) {
	r := newRig(t)
	a, b := r.pair(nil)
	remote := b.memory.Remote()
	for _, size := range []int{r.port.MTU - 1, r.port.MTU, r.port.MTU + 1} {
		out, back := a.memory.Buffer(0, size), a.memory.Buffer(8000, size)
		for i := range out.Data {
			out.Data[i] = byte(i + size)
		}
		require.Equal(t, verbs.Success, a.do(verbs.SendRequest{Op: verbs.Write, Buffer: out, Remote: remote.Add(9)}).Status)
		require.Equal(t, out.Data, b.memory.Bytes()[9:][:size])
		require.Equal(t, verbs.CompletedRead, a.do(verbs.SendRequest{Op: verbs.Read, Buffer: back, Remote: remote.Add(9)}).Kind)
		require.Equal(t, out.Data, back.Data)
	}

	must(b.PostReceive(verbs.ReceiveRequest{}))
	a.do(verbs.SendRequest{Op: verbs.WriteImmediate, Flags: verbs.Inline, Immediate: 6, Buffer: verbs.Buffer{Data: []byte{40}}, Remote: remote})
	got := b.next()
	require.Equal(t, []any{verbs.ReceivedWrite, uint32(6)}, []any{got.Kind, got.Immediate})

	old := a.memory.Buffer(0, 8)
	a.do(verbs.SendRequest{Op: verbs.FetchAdd, Buffer: old, Remote: remote, Operand: 2})
	require.EqualValues(t, 40, binary.NativeEndian.Uint64(old.Data))
	a.do(verbs.SendRequest{Op: verbs.CompareSwap, Buffer: old, Remote: remote, Operand: 42, Swap: 1 << 40})
	require.EqualValues(t, 42, binary.NativeEndian.Uint64(old.Data))
	require.EqualValues(t, 1<<40, binary.NativeEndian.Uint64(b.memory.Bytes()))

	require.NoError(t, b.memory.Close())
	require.Equal(t, verbs.RemoteAccessError, a.do(verbs.SendRequest{Op: verbs.Write, Buffer: old, Remote: remote}).Status)
}

func TestDatagrams(t *testing.T) {
	r := newRig(t)
	a, b := r.end(r.domain.NewUD, nil), r.end(r.domain.NewUD, nil)
	to := verbs.Destination{Handle: must(r.domain.NewAddressHandle(r.self)), QueuePair: b.Number(), QKey: qkey}
	must(b.PostReceive(verbs.ReceiveRequest{Buffer: b.memory.Buffer(0, verbs.GRHSize+r.port.MTU)}))
	a.text(0, "shuttle")
	a.do(verbs.SendRequest{Buffer: a.memory.Buffer(0, r.port.MTU), To: to})
	got := b.next()
	require.Equal(t, []any{uint32(verbs.GRHSize + r.port.MTU), a.Number()}, []any{got.Length, got.SourceQueuePair})
	require.Equal(t, "shuttle", string(b.memory.Bytes()[verbs.GRHSize:][:7]))

	for _, bad := range []verbs.SendRequest{{Buffer: a.memory.Buffer(0, r.port.MTU+1), To: to}, {}, {Op: verbs.Write, To: to}} {
		_, err := a.PostSend(bad)
		require.ErrorIs(t, err, verbs.ErrInvalid)
	}
	require.NoError(t, to.Handle.Close())
	_, err := a.PostSend(verbs.SendRequest{To: to})
	require.ErrorIs(t, err, verbs.ErrClosed)
}

func TestMulticastMembership(t *testing.T) {
	r := newRig(t)
	e := r.end(r.domain.NewUD, nil)
	group, lid := verbs.GID(netip.MustParseAddr("ff0e::1234").As16()), uint16(0xc001)
	require.ErrorIs(t, e.Attach(r.self.GID, lid), verbs.ErrInvalid)
	require.NoError(t, e.Attach(group, lid))
	require.NoError(t, e.Detach(group, lid))
	require.Error(t, e.Detach(group, lid))
	require.NoError(t, e.Attach(group, lid))
	require.NoError(t, e.Close(), "the kernel refuses to destroy an attached queue pair")
}

func TestInvalidBatchPostsNothing(t *testing.T) {
	r := newRig(t)
	a, b := r.pair(nil)
	word, remote := a.memory.Buffer(0, 8), b.memory.Remote()
	foreign := must(must(r.device.NewProtectionDomain()).Allocate(8, 0))
	good := verbs.SendRequest{ID: 1, Op: verbs.Write, Flags: verbs.Signaled, Remote: remote}
	for name, bad := range map[string]verbs.SendRequest{
		"no region":      {Buffer: verbs.Buffer{Data: word.Data}},
		"outside region": {Buffer: verbs.Buffer{Data: word.Data, Region: b.memory}},
		"other domain":   {Buffer: foreign.Buffer(0, 8)},
		"many buffers":   {More: repeat(word, a.Capacity().SendBuffers+1)},
		"long inline":    {Flags: verbs.Inline, Buffer: a.memory.Buffer(0, a.Capacity().Inline+1)},
		"inline read":    {Op: verbs.Read, Flags: verbs.Inline, Buffer: word},
		"misaligned":     {Op: verbs.FetchAdd, Buffer: word, Remote: remote.Add(4)},
		"unknown":        {Op: 99},
	} {
		n, err := a.PostSend(good, bad)
		require.ErrorIs(t, err, verbs.ErrInvalid, name)
		require.Zero(t, n, name)
	}
	good.ID = 2
	require.EqualValues(t, 2, a.do(good).ID)

	_, err := r.end(r.domain.NewRC, nil).PostSend(good)
	require.ErrorContains(t, err, "not connected")
	require.ErrorIs(t, a.Connect(verbs.Connection{Address: r.self}), verbs.ErrInvalid)
}

func TestFullQueueTakesPartOfBatch(t *testing.T) {
	a, _ := newRig(t).pair(nil)
	depth := a.Capacity().ReceiveDepth
	n, err := a.PostReceive(make([]verbs.ReceiveRequest, 4*depth)...)
	require.ErrorIs(t, err, syscall.ENOMEM)
	require.ErrorContains(t, err, "full")
	require.GreaterOrEqual(t, n, depth)
	require.Less(t, n, 4*depth)

	require.NoError(t, a.Abort())
	require.Equal(t, verbs.Flushed, a.next().Status)
}

func TestInlineIsLoweredToFit(t *testing.T) {
	r := newRig(t)
	qp := must(r.domain.NewRC(verbs.QueuePairConfig{
		Send: must(r.device.NewCompletionQueue(1, nil)), Capacity: verbs.Capacity{SendDepth: 1, Inline: 1 << 20},
	}))
	require.Positive(t, qp.Capacity().Inline)
	require.Less(t, qp.Capacity().Inline, 1<<20)
}

func TestSilentPeerExceedsRetries(t *testing.T) {
	r := newRig(t)
	a, b := r.end(r.domain.NewRC, nil), r.end(r.domain.NewRC, nil)
	require.NoError(t, a.Connect(verbs.Connection{Address: r.self, QueuePair: b.Number(), Timeout: time.Millisecond, Retries: 1}))
	require.Equal(t, verbs.RetriesExceeded, a.do(verbs.SendRequest{}).Status)
}

func TestBatchesCostOneCallAndNoAllocation(t *testing.T) {
	a, b := newRig(t).pair(nil)
	sends := repeat(verbs.SendRequest{Flags: verbs.Signaled, Buffer: a.memory.Buffer(0, 8)}, 8)
	receives := repeat(verbs.ReceiveRequest{Buffer: b.memory.Buffer(0, 8)}, 8)
	var calls int64
	require.Zero(t, testing.AllocsPerRun(20, func() {
		var done [1]verbs.Completion
		before := runtime.NumCgoCall()
		must(b.PostReceive(receives...))
		must(a.PostSend(sends...))
		calls = runtime.NumCgoCall() - before
		for range sends {
			a.spin(done[:])
			b.spin(done[:])
		}
		if a.queue.Notify(true) != nil || must(a.channel.Next()) != nil {
			t.Error("a notification came with nothing solicited")
		}
	}))
	require.EqualValues(t, 2, calls)
}

func repeat[T any](value T, count int) []T { return slices.Repeat([]T{value}, count) }
