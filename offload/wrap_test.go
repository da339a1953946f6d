//go:build !race && !rdma

package offload

import (
	"encoding/binary"
	"testing"

	"github.com/stretchr/testify/require"
)

// These tests run on the model only, since the software executor has no narrow counts. The race
// detector would make them take minutes.

// Every kind of index of a work queue passes 2^16: the master's, the managed sides' and their enables.
func TestWorkIndicesWrap(t *testing.T) {
	b := newBench(t)
	const batch, total = 256, 1<<16 + 512
	master := b.loopback(QueueConfig{Master: true, SendDepth: 4 * batch})
	q := b.loopback(QueueConfig{ManagedSends: true, ManagedReceives: true, SendDepth: batch, ReceiveDepth: batch})
	region, in := b.region(string(make([]byte, 4*batch)))
	for first := uint32(0); first < total; first += batch {
		var list []Task
		for i := range uint32(batch) {
			list = append(list, Receive(q, region, in[4*i:][:4]), SendInline(q, binary.BigEndian.AppendUint32(nil, first+i)).Signaled())
		}
		list = append(list, Enable(master, q.Receives(), 0), Enable(master, q.Sends(), uint64(first+batch-1)))
		b.post(append(list, repeat(batch, Wait(master, q.Receives(), uint64(first+batch-1)))...)...)
		b.post(Wait(master, q.Sends(), uint64(first+batch-1)).Signaled())
		b.await(master.Sends(), uint64(first/batch+1))
		if first+batch >= 1<<16 {
			b.settles(q.Receives(), uint64(first+batch-1))
		}
		b.post(Enable(master, q.Sends(), 0))
		b.await(q.Receives(), uint64(first+batch))
		for i := range uint32(batch) {
			require.Equal(t, first+i, binary.BigEndian.Uint32(in[4*i:]))
		}
	}
}

// Member 0 sends a ballot and a message of data in every turn, so on both lanes the indices of that
// connection pass 2^16, and those of the masters do so several times.
func TestCollectivesAcrossTheWrap(t *testing.T) {
	var trials []trial
	for turn := range uint64(1<<16 + 512) {
		c := trial{Kind: Bcast, Buffer: binary.BigEndian.AppendUint64(nil, turn<<32|turn)}
		if turn%2 == 0 {
			c.Kind, c.Blocks = Allgather, []int{4, 4}
		}
		if trials = append(trials, c); turn%8 == 0 {
			trials = append(trials, trial{Kind: Barrier})
		}
	}
	newTeam(t, 2, GroupConfig{}).run(t, trials...)
}

// A completion queue passes 2^24 entries while another queue waits on it.
func TestCompletionIndicesWrap(t *testing.T) {
	b := newBench(t)
	source, watcher := b.loopback(QueueConfig{Master: true, SendDepth: MaxDepth}), b.master()
	tick := Wait(source, source.Receives(), 0).Signaled()
	ticks := repeat(MaxDepth/2, tick)
	const total = uint64(1 << 24)
	for range total/uint64(len(ticks)) - 1 {
		b.post(ticks...)
	}
	b.post(ticks[2:]...)
	b.await(source.Sends(), total-2)
	for count := total - 1; count <= total+2; count++ {
		b.post(Wait(watcher, source.Sends(), count).Signaled())
	}
	for passed := range uint64(4) {
		b.settles(watcher.Sends(), passed)
		b.post(tick)
	}
	b.settles(watcher.Sends(), 4)
	b.settles(source.Sends(), total+2)
}
