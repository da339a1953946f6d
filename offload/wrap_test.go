//go:build !race

package offload

import "testing"

// A completion queue passes 2^24 entries while another queue waits on it. The race detector would make
// this take minutes.
func TestCompletionIndicesWrap(t *testing.T) {
	b := newBench(t)
	source, watcher := b.loopback(QueueConfig{Master: true, SendDepth: MaxDepth}), b.master()
	tick := Wait(source, source.Receives(), 0).Signaled()
	ticks := repeat(MaxDepth/2, tick)
	total := uint64(steps(1<<24, 1<<17)) // the software executor has no narrow counts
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
