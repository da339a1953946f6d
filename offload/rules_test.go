package offload

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weft-hpc/weft/verbs"
)

// These follow the numbered rules in the package's comment.

func TestRule1ManagedWorkIsInertUntilEnabled(t *testing.T) {
	b := newBench(t)
	master := b.master()
	from, to := b.pair(QueueConfig{ManagedSends: true, Master: true}, QueueConfig{})
	b.post(repeat(2, Receive(to, nil, nil))...)
	b.post(Send(from, nil, nil), Enable(from, from.Sends(), 1), Send(from, nil, nil))
	b.settles(to.Receives(), 0)
	b.post(Enable(master, from.Sends(), 1))
	b.settles(to.Receives(), 1)
	b.post(Enable(master, from.Sends(), 0))
	b.settles(to.Receives(), 2)
}

func TestRule2LastMovesTheBase(t *testing.T) {
	b := newBench(t)
	for _, c := range []struct {
		everyLast bool
		released  uint64
	}{{true, 6}, {false, 2}} {
		master := b.master()
		from, to := b.pair(QueueConfig{ManagedSends: true}, QueueConfig{})
		b.post(repeat(8, Receive(to, nil, nil), Send(from, nil, nil))...)
		two := Enable(master, from.Sends(), 2)
		if c.everyLast {
			two = two.Last()
		}
		b.post(two, two, two.Last())
		b.settles(to.Receives(), c.released)

		// The base moves by the largest count, not the latest.
		b.post(Wait(master, to.Receives(), c.released), Wait(master, to.Receives(), 1).Last().Signaled(),
			Wait(master, to.Receives(), 1).Signaled())
		b.settles(master.Sends(), 1)
		b.post(Enable(b.master(), from.Sends(), 1))
		b.settles(master.Sends(), 2)
	}
}

func TestRule3WaitPassesAtItsThreshold(t *testing.T) {
	b := newBench(t)
	master, q := b.master(), b.loopback(QueueConfig{})
	const n = 5
	for count := uint64(n - 1); count <= n+1; count++ {
		b.post(Wait(master, q.Receives(), count).Signaled())
	}
	b.ping(q, n)
	b.settles(master.Sends(), 2)
}

func TestRule4WaitConsumesNothingAndIgnoresPolling(t *testing.T) {
	b := newBench(t)
	first, second, q := b.master(), b.master(), b.loopback(QueueConfig{})
	b.post(Wait(first, q.Receives(), 3).Signaled(), Wait(first, q.Receives(), 3).Signaled(), Wait(second, q.Receives(), 3).Signaled())
	b.ping(q, 2)
	b.await(q.Receives(), 2) // polls two of the three
	b.ping(q, 1)
	b.settles(first.Sends(), 2)
	b.settles(second.Sends(), 1)
	b.settles(q.Receives(), 3)
	b.post(Wait(second, q.Receives(), 3).Signaled())
	b.await(second.Sends(), 2)
}

func TestRule5ControlTasksCompleteOnlyIfSignaled(t *testing.T) {
	b := newBench(t)
	master, q := b.master(), b.loopback(QueueConfig{ManagedSends: true})
	b.post(repeat(2, Receive(q, nil, nil), Send(q, nil, nil))...)
	b.post(Enable(master, q.Sends(), 1), Wait(master, q.Receives(), 1), Enable(master, q.Sends(), 2))
	b.await(q.Receives(), 2)
	b.settles(master.Sends(), 0)
	b.post(Enable(master, q.Sends(), 2).Signaled(), Wait(master, q.Receives(), 2).Signaled())
	b.settles(master.Sends(), 2)
}

func TestRule6QueuesRunInOrderAndApart(t *testing.T) {
	b := newBench(t)
	blocked, free, gate := b.master(), b.master(), b.loopback(QueueConfig{})
	from, to := b.pair(QueueConfig{ManagedSends: true}, QueueConfig{})
	b.post(Receive(blocked, nil, nil), Wait(blocked, gate.Receives(), 1), Send(blocked, nil, nil))

	// The enabled send cannot finish, for want of a receive, and yet the Enable does.
	b.post(Send(from, nil, nil).Signaled(), Enable(free, from.Sends(), 1).Signaled())
	b.await(free.Sends(), 1)
	b.settles(from.Sends(), 0)
	b.settles(blocked.Receives(), 0)

	b.ping(gate, 1)
	b.await(blocked.Receives(), 1)
	b.post(Receive(to, nil, nil))
	b.await(from.Sends(), 1)
}

func TestRule7OnlySignaledSendsCount(t *testing.T) {
	b := newBench(t)
	master := b.master()
	from, to := b.pair(QueueConfig{}, QueueConfig{})
	b.post(Wait(master, from.Sends(), 1).Signaled(), Wait(master, from.Receives(), 1).Signaled())
	b.post(repeat(3, Receive(to, nil, nil), Send(from, nil, nil))...)
	b.await(to.Receives(), 3)
	b.settles(master.Sends(), 0)
	b.post(Receive(to, nil, nil), Send(from, nil, nil).Signaled())
	b.settles(from.Sends(), 1)
	b.settles(master.Sends(), 1)
}

func TestRule8NothingIsBufferedForAnUnenabledReceive(t *testing.T) {
	b := newBench(t)
	from, to := b.pair(QueueConfig{}, QueueConfig{ManagedReceives: true})
	region, data := b.region(".....")
	b.post(Receive(to, region, data), SendInline(from, []byte("early")).Signaled())
	b.settles(from.Sends(), 0)
	b.settles(to.Receives(), 0)
	b.post(Enable(b.master(), to.Receives(), 1))
	b.await(from.Sends(), 1)
	b.await(to.Receives(), 1)
	require.Equal(t, "early", string(data))
}

func TestRule9DataIsReadAfterTheEnableUnlessInline(t *testing.T) {
	b := newBench(t)
	from, to := b.pair(QueueConfig{ManagedSends: true}, QueueConfig{})
	source, out := b.region("old")
	sink, in := b.region("......")
	b.post(Receive(to, sink, in[:3]), Receive(to, sink, in[3:]), Send(from, source, out), SendInline(from, out))
	copy(out, "new")
	b.post(Enable(b.master(), from.Sends(), 0))
	b.await(to.Receives(), 2)
	require.Equal(t, "newold", string(in))
}

// A relay runs for as long as its rings allow, with no call. The helper polls only the last side.
func TestRule10ProgressNeedsNoCall(t *testing.T) {
	b := newBench(t)
	const hops = 30
	master, q := b.master(), b.loopback(QueueConfig{ManagedSends: true})
	region, data := b.region("x" + string(make([]byte, hops)))
	for hop := range hops {
		b.post(Receive(q, region, data[hop+1:][:1]), Send(q, region, data[hop:][:1]),
			Enable(master, q.Sends(), 1).Last(), Wait(master, q.Receives(), 1).Last())
	}
	end, far := b.pair(QueueConfig{ManagedSends: true}, QueueConfig{})
	sink, got := b.region(".")
	b.post(Receive(far, sink, got), Send(end, region, data[hops:]), Enable(master, end.Sends(), 1))
	b.await(far.Receives(), 1)
	require.Equal(t, "x", string(got))
}

func TestRule10RoomComesBackWithCompletions(t *testing.T) {
	b := newBench(t)
	master, gate := b.loopback(QueueConfig{Master: true, SendDepth: 3}), b.loopback(QueueConfig{})
	list := repeat(6, Wait(master, gate.Receives(), 1).Signaled())
	taken, err := b.offer(list, nil)
	require.NoError(t, err)
	require.Equal(t, 4, taken, "the depth is rounded up")
	time.AfterFunc(selfTestHold, func() { b.ping(gate, 1) })
	b.post(list[taken:]...)
	b.await(master.Sends(), 6)

	taken, err = b.Post(b.ctx, repeat(5, Wait(master, gate.Receives(), 1))...)
	require.ErrorIs(t, err, ErrInvalid, "nothing would ever make room")
	require.Equal(t, 4, taken)
}

func TestRule11FailuresPassAWait(t *testing.T) {
	b := newBench(t)
	master := b.master()
	from, to := b.pair(QueueConfig{}, QueueConfig{})
	onward := b.loopback(QueueConfig{ManagedSends: true})
	region, data := b.region("old...")
	b.post(Receive(to, region, data[:1]), Receive(to, nil, nil), Receive(onward, region, data[3:]), Send(onward, region, data[1:3]),
		Wait(master, to.Receives(), 2), Enable(master, onward.Sends(), 1).Signaled())
	b.post(SendInline(from, []byte("too long")))

	b.await(master.Sends(), 1)
	b.await(onward.Receives(), 1)
	require.Equal(t, "ld.", string(data[3:]), "stale data went on")
	require.ErrorAs(t, to.Receives().Await(b.ctx, 1), new(verbs.Status))
	require.ErrorAs(t, from.Sends().Await(b.ctx, 1), new(verbs.Status), "a failure completes even if unsignalled")
}

// The only steps are the four kinds of task, and the card's limits hold on every executor.
func TestRule12OnlyWhatACardCouldDo(t *testing.T) {
	b, other := newBench(t), newBench(t)
	master, plain, managed := b.master(), b.loopback(QueueConfig{}), b.loopback(QueueConfig{ManagedSends: true})
	region, data := b.region("data")
	foreign, foreignData := other.region("data")
	huge, hugeData := b.region(string(make([]byte, MaxMessage+1)))
	for name, task := range map[string]Task{
		"the zero task":            {},
		"a wait on no master":      Wait(plain, plain.Receives(), 1),
		"an enable on no master":   Enable(plain, managed.Sends(), 0),
		"an unmanaged target":      Enable(master, plain.Sends(), 0),
		"enabling unposted work":   Enable(master, managed.Sends(), 1),
		"no target":                Wait(master, nil, 1),
		"another device's side":    Wait(master, other.master().Sends(), 1),
		"another device's queue":   Send(other.master(), nil, nil),
		"another device's region":  Send(plain, foreign, foreignData),
		"a wait too far ahead":     Wait(master, plain.Receives(), MaxAhead+1),
		"unregistered data":        Send(plain, nil, data),
		"data outside its region":  Receive(plain, region, make([]byte, 1)),
		"too much inline":          SendInline(plain, make([]byte, MaxInline+1)),
		"too long a message":       Send(plain, huge, hugeData),
		"a send before connecting": Send(b.queue(QueueConfig{}), nil, nil),
	} {
		taken, err := b.Post(b.ctx, task)
		require.ErrorIs(t, err, ErrInvalid, name)
		require.Zero(t, taken, name)
	}
	b.ping(plain, 1)
	b.settles(plain.Receives(), 1)
}
