//go:build rdma

package verbs_test

import (
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"
	"unsafe"

	"github.com/weft-hpc/weft/verbs"
)

// pingPong measures as perftest's ib_send_lat and ib_write_lat do: two spinning threads bounce 8 inline
// bytes, each awaiting its own completion too, and the result is the median of half a round trip.
func pingPong(b *testing.B, player func(self, peer *end) (send, receive func(round uint64))) {
	client, server := newRig(b).pair(nil)
	send, receive := player(client, server)
	echo, await := player(server, client)
	trips := make([]time.Duration, b.N)
	var serving sync.WaitGroup
	serving.Go(func() {
		for round := range uint64(b.N) {
			await(round + 1)
			echo(round + 1)
		}
	})
	b.ResetTimer()
	for round := range uint64(b.N) {
		start := time.Now()
		send(round + 1)
		receive(round + 1)
		trips[round] = time.Since(start)
	}
	b.StopTimer()
	serving.Wait()
	slices.Sort(trips)
	b.ReportMetric(float64(trips[b.N/2])/2/float64(time.Microsecond), "µs/one-way")
}

func BenchmarkSendLatency(b *testing.B) {
	pingPong(b, func(self, _ *end) (send, receive func(uint64)) {
		inbox := verbs.ReceiveRequest{Buffer: self.memory.Buffer(0, 8)}
		must(self.PostReceive(repeat(inbox, 16)...))
		var sent, received uint64
		done := make([]verbs.Completion, 1)
		await := func(count *uint64, round uint64) {
			for *count < round {
				if self.spin(done); done[0].Kind == verbs.Received {
					received++
					must(self.PostReceive(inbox))
				} else {
					sent++
				}
			}
		}
		return func(round uint64) {
			must(self.PostSend(verbs.SendRequest{Flags: verbs.Signaled | verbs.Inline, Buffer: self.memory.Buffer(64, 8)}))
			await(&sent, round)
		}, func(round uint64) { await(&received, round) }
	})
}

func BenchmarkWriteLatency(b *testing.B) {
	pingPong(b, func(self, peer *end) (send, receive func(uint64)) {
		inbox, out := (*atomic.Uint64)(unsafe.Pointer(&self.memory.Bytes()[0])), self.memory.Buffer(64, 8)
		done := make([]verbs.Completion, 1)
		send = func(round uint64) {
			out.Data[0] = byte(round)
			must(self.PostSend(verbs.SendRequest{Op: verbs.Write, Flags: verbs.Signaled | verbs.Inline, Buffer: out, Remote: peer.memory.Remote()}))
			self.spin(done)
		}
		return send, func(round uint64) {
			for arrived := false; !arrived; {
				arrived = byte(inbox.Load()) == byte(round)
			}
		}
	})
}
