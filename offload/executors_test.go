package offload

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weft-hpc/weft/offload/cardmodel"
)

// opener opens a device that can reach all the others it opens.
type opener func() (*Device, error)

// executor is what the tests run on. The rdma tag swaps in the software executor.
var executor = struct {
	open opener
	slow bool // an emulated machine, on which tests take fewer steps
}{open: func() (*Device, error) { return OpenDEVX(cardmodel.New(cardmodel.Options{})) }}

func open(t testing.TB) *Device {
	t.Helper()
	d, err := executor.open()
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, d.Close()) })
	return d
}

func steps(usual, slow int) int {
	if executor.slow {
		return slow
	}
	return usual
}

// bench is a device, with helpers that fail the test.
type bench struct {
	*testing.T
	*Device
	ctx context.Context
}

func newBench(t *testing.T) bench {
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	t.Cleanup(cancel)
	return bench{t, open(t), ctx}
}

func (b bench) queue(config QueueConfig) *Queue {
	q, err := b.NewQueue(config)
	require.NoError(b, err)
	return q
}

func (b bench) loopback(config QueueConfig) *Queue {
	q := b.queue(config)
	require.NoError(b, q.Connect(q.Address()))
	return q
}

func (b bench) master() *Queue { return b.loopback(QueueConfig{Master: true}) }

func (b bench) pair(from, to QueueConfig) (*Queue, *Queue) {
	p, q := b.queue(from), b.queue(to)
	require.NoError(b, p.Connect(q.Address()))
	require.NoError(b, q.Connect(p.Address()))
	return p, q
}

func (b bench) region(text string) (*Region, []byte) {
	data := []byte(text)
	r, err := b.Register(data)
	require.NoError(b, err)
	return r, data
}

func (b bench) post(list ...Task) {
	b.Helper()
	n, err := b.Post(b.ctx, list...)
	require.NoError(b, err)
	require.Len(b, list, n)
}

func (b bench) await(side *Side, count uint64) {
	b.Helper()
	require.NoError(b, side.Await(b.ctx, count))
}

// settles checks that a side reaches count and goes no further.
func (b bench) settles(side *Side, count uint64) {
	b.Helper()
	b.await(side, count)
	time.Sleep(selfTestHold)
	got, err := side.Poll()
	require.NoError(b, err)
	require.Equal(b, count, got)
}

// ping gives the receive side of a looped-back queue n completions.
func (b bench) ping(q *Queue, n int) {
	for range n {
		b.post(Receive(q, nil, nil), Send(q, nil, nil).Signaled())
	}
}

func repeat(n int, tasks ...Task) (list []Task) {
	for range n {
		list = append(list, tasks...)
	}
	return list
}
