package offload

import (
	"bytes"
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weft-hpc/weft/verbs"
)

func TestSelfTestPasses(t *testing.T) { require.NoError(t, open(t).SelfTest()) }

func TestInlineOfEveryLength(t *testing.T) {
	b := newBench(t)
	q := b.loopback(QueueConfig{})
	region, in := b.region(string(make([]byte, MaxInline)))
	for length := range MaxInline + 1 {
		out := bytes.Repeat([]byte{byte(length)}, length)
		b.post(Receive(q, region, in), SendInline(q, out).Signaled())
		b.await(q.Receives(), uint64(length+1))
		require.Equal(t, out, in[:length])
	}
}

func TestSendToAClosedPeerFails(t *testing.T) {
	b := newBench(t)
	from, to := b.pair(QueueConfig{}, QueueConfig{})
	require.NoError(t, to.Close())
	b.post(Send(from, nil, nil).Signaled())
	require.ErrorIs(t, from.Sends().Await(b.ctx, 1), verbs.RetriesExceeded)
}

func TestCloseCancelsABlockedList(t *testing.T) {
	b := newBench(t)
	master, gate := b.master(), b.loopback(QueueConfig{})
	from, to := b.pair(QueueConfig{ManagedSends: true}, QueueConfig{})
	b.post(Receive(to, nil, nil), Send(from, nil, nil), Wait(master, gate.Receives(), 1), Enable(master, from.Sends(), 1).Signaled())
	waiter := make(chan error)
	go func() { waiter <- master.Sends().Await(b.ctx, 1) }()
	time.Sleep(selfTestHold)
	require.NoError(t, master.Close())
	require.ErrorIs(t, <-waiter, ErrClosed)
	b.ping(gate, 1)
	b.settles(to.Receives(), 0)
}

func TestAwaitAndPostFollowTheirContext(t *testing.T) {
	b := newBench(t)
	q := b.loopback(QueueConfig{ReceiveDepth: 2})
	ctx, cancel := context.WithTimeout(b.ctx, selfTestHold)
	defer cancel()
	require.ErrorIs(t, q.Receives().Await(ctx, 1), context.DeadlineExceeded)
	taken, err := b.Post(ctx, repeat(3, Receive(q, nil, nil))...)
	require.ErrorIs(t, err, context.DeadlineExceeded)
	require.Equal(t, 2, taken)
	require.Empty(t, q.Receives().watchers)
}

func TestClosedObjects(t *testing.T) {
	b := newBench(t)
	q := b.master()
	region, data := b.region("data")
	require.NoError(t, region.Close())
	_, err := b.Post(b.ctx, Send(q, region, data))
	require.ErrorIs(t, err, ErrClosed)

	b.post(Wait(q, q.Receives(), 1))
	require.NoError(t, b.Close(), "closes the blocked queue too")
	require.NoError(t, q.Close())
	_, err = b.Post(b.ctx, Send(q, nil, nil))
	require.ErrorIs(t, err, ErrClosed)
	_, err = b.NewQueue(QueueConfig{})
	require.ErrorIs(t, err, ErrClosed)
	_, err = b.Register(data)
	require.ErrorIs(t, err, ErrClosed)
	require.ErrorIs(t, q.Connect(q.Address()), ErrClosed)
}

func TestBadConfiguration(t *testing.T) {
	b := newBench(t)
	for _, config := range []QueueConfig{{SendDepth: -1}, {ReceiveDepth: MaxDepth + 1}} {
		_, err := b.NewQueue(config)
		require.ErrorIs(t, err, ErrInvalid)
	}
	_, err := b.Register(nil)
	require.ErrorIs(t, err, ErrInvalid)
	require.ErrorIs(t, b.queue(QueueConfig{}).Connect(Address{}), ErrInvalid)
}
