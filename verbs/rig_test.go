//go:build rdma

package verbs_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weft-hpc/weft/verbs"
)

const everything = verbs.RemoteWrite | verbs.RemoteRead | verbs.RemoteAtomic

// rig is an open device, and the way from its first port to itself.
type rig struct {
	testing.TB
	device *verbs.Context
	domain *verbs.ProtectionDomain
	port   verbs.PortAttributes
	self   verbs.Address
}

func newRig(t testing.TB) *rig {
	device, err := verbs.Open("")
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, device.Close()) })
	r := &rig{TB: t, device: device, domain: must(device.NewProtectionDomain()), port: must(device.Port(1))}
	gids := must(device.GIDs(1))
	gid := gids[len(gids)-1]
	r.self = verbs.Address{LID: r.port.LID, GID: gid.GID, SourceGID: gid.Index}
	return r
}

// end is a queue pair with a completion queue, a channel and memory of its own.
type end struct {
	*verbs.QueuePair
	rig     *rig
	channel *verbs.CompletionChannel
	queue   *verbs.CompletionQueue
	memory  *verbs.MemoryRegion
}

const qkey = 77

func (r *rig) end(create func(verbs.QueuePairConfig) (*verbs.QueuePair, error), shared *verbs.SharedReceiveQueue) *end {
	e := &end{rig: r, channel: must(r.device.NewCompletionChannel()), memory: must(r.domain.Allocate(1<<14, everything))}
	e.queue = must(r.device.NewCompletionQueue(128, e.channel))
	e.QueuePair = must(create(verbs.QueuePairConfig{
		Send: e.queue, Shared: shared, Access: everything, QKey: qkey,
		Capacity: verbs.Capacity{SendDepth: 32, ReceiveDepth: 32, SendBuffers: 2, ReceiveBuffers: 2, Inline: 64},
	}))
	return e
}

// pair returns two connected ends. The second receives from shared, if that is not nil.
func (r *rig) pair(shared *verbs.SharedReceiveQueue) (a, b *end) {
	a, b = r.end(r.domain.NewRC, nil), r.end(r.domain.NewRC, shared)
	require.NoError(r, a.Connect(verbs.Connection{Address: r.self, QueuePair: b.Number(), SendPSN: 1<<24 - 1, ReceivePSN: 5}))
	require.NoError(r, b.Connect(verbs.Connection{Address: r.self, QueuePair: a.Number(), SendPSN: 5, ReceivePSN: 1<<24 - 1}))
	return a, b
}

func (r *rig) patience() context.Context {
	ctx, cancel := context.WithTimeout(r.Context(), time.Minute)
	r.Cleanup(cancel)
	return ctx
}

func (e *end) next() verbs.Completion {
	var done [1]verbs.Completion
	_, err := e.queue.Wait(e.rig.patience(), done[:])
	require.NoError(e.rig, err)
	return done[0]
}

// do posts one request and returns its completion.
func (e *end) do(request verbs.SendRequest) verbs.Completion {
	request.Flags |= verbs.Signaled
	_, err := e.PostSend(request)
	require.NoError(e.rig, err)
	return e.next()
}

func (e *end) text(offset int, text string) verbs.Buffer {
	copy(e.memory.Bytes()[offset:], text)
	return e.memory.Buffer(offset, len(text))
}

// spin polls until there is a completion.
func (e *end) spin(into []verbs.Completion) {
	for n := 0; n == 0; {
		n = must(e.queue.Poll(into[:1]))
	}
	if into[0].Status != verbs.Success {
		e.rig.Fatal(into[0].Err())
	}
}
