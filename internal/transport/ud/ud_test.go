//go:build rdma

package ud

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weft-hpc/weft/internal/config"
	"github.com/weft-hpc/weft/internal/fabric"
	"github.com/weft-hpc/weft/internal/transport"
	"github.com/weft-hpc/weft/internal/transport/transporttest"
	"github.com/weft-hpc/weft/internal/transport/ud/reliable"
)

func openPort(t *testing.T) *fabric.Port {
	port, err := fabric.Open(config.Default())
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, port.Close()) })
	return port
}

func opener(port *fabric.Port) transporttest.Opener {
	return func(job transport.Job, sink transport.Sink) (transport.Transport, []byte, error) {
		return Open(job, sink, port)
	}
}

func of(p *transporttest.Process) *Transport { return p.Transport.(*Transport) }

func TestContract(t *testing.T) {
	transporttest.Run(t, opener(openPort(t)), transporttest.NeedsPolling())
}

func TestShortSendsShareOneWorkRequest(t *testing.T) {
	w := transporttest.NewWorld(t, 2, opener(openPort(t)))
	p := w.Processes[0]
	for i, sizes := range [][]int{{8}, {8, 0, 16}} {
		p.Post(1, sizes...)
		p.Flush()
		require.EqualValues(t, i+1, p.Stats().WorkRequests)
	}
	w.Deliver()
}

func TestOneDoorbellAndOneHandleServeManyPeers(t *testing.T) {
	const peers = 8
	w := transporttest.NewWorld(t, peers+1, opener(openPort(t)))
	p := w.Processes[peers]
	require.Empty(t, of(p).wire.handles)
	idle := p.Stats()
	for peer := range peers {
		p.Post(peer, 8)
	}
	p.Flush()
	require.Equal(t, transport.Stats{
		Connections: 1, RegisteredBytes: idle.RegisteredBytes, WorkRequests: peers, Doorbells: 1, CopiedBytes: peers * 48,
	}, p.Stats())
	require.Len(t, of(p).wire.handles, 1)
	w.Deliver()
}

// TestUnlikePorts makes one process take its port for a smaller one. Its receive slots are then too
// short for a full packet, which would break its queue pair.
func TestUnlikePorts(t *testing.T) {
	port := openPort(t)
	small := *port
	small.MTU, small.Address.MTU = reliable.MinMTU, reliable.MinMTU
	small.Limits.MaxQueueDepth = 8
	w := transporttest.NewWorld(t, 2, func(job transport.Job, sink transport.Sink) (transport.Transport, []byte, error) {
		return Open(job, sink, []*fabric.Port{port, &small}[job.Self])
	})
	w.Sleepy = true
	for _, p := range w.Processes {
		p.Post(1-p.Self, small.MTU-1, small.MTU, small.MTU+1, port.MTU-1, port.MTU, port.MTU+1, 30_000)
	}
	w.Deliver()
}

func TestOverflowingReceiveQueueLosesNothing(t *testing.T) {
	const senders = 6
	port := *openPort(t)
	port.Limits.MaxQueueDepth = 16
	w := transporttest.NewWorld(t, senders+1, opener(&port))
	for _, p := range w.Processes[:senders] {
		p.Post(senders, 50_000)
	}
	w.Deliver()
	var repeats uint64
	for _, p := range w.Processes {
		repeats += p.Stats().Retransmissions
	}
	require.NotZero(t, repeats)
}

func TestKilledPeerIsLost(t *testing.T) {
	w := transporttest.NewWorld(t, 2, opener(openPort(t)))
	w.Sleepy = true
	w.Connect(0, 1)
	w.Processes[1].Paused = true
	require.NoError(t, of(w.Processes[1]).wire.pair.Close())
	require.ErrorIs(t, w.AwaitLoss(0, 1), reliable.ErrSilent)
}

func TestBrokenQueuePairLosesEveryPeer(t *testing.T) {
	w := transporttest.NewWorld(t, 2, opener(openPort(t)))
	w.Sleepy = true
	w.Connect(0, 1)
	require.NoError(t, of(w.Processes[0]).wire.pair.Abort())
	require.ErrorContains(t, w.AwaitLoss(0, 1), "this process's UD queue pair has failed")
}

func TestMulticastReachesMembersOnly(t *testing.T) {
	w := transporttest.NewWorld(t, 4, opener(openPort(t)))
	heard := make([]map[string]bool, 4)
	groups := make([]transport.Group, 4)
	for i, id := range []uint64{7, 7, 7, 8} {
		heard[i] = map[string]bool{}
		var err error
		groups[i], err = of(w.Processes[i]).Join(id, func(datagram []byte) { heard[i][string(datagram)] = true })
		require.NoError(t, err)
	}
	_, err := of(w.Processes[0]).Join(7, nil)
	require.Error(t, err)

	tell := func(head string, length, listener int) string {
		body := make([]byte, length-len(head))
		whole := head + string(body)
		w.Until("a datagram arrives", func() bool {
			groups[0].Send([]byte(head), body)
			w.For(20 * time.Millisecond)
			return heard[listener][whole]
		})
		return whole
	}
	tell("longest", groups[0].Limit(), 1)
	tell("short", 5, 2)
	groups[2].Leave()
	groups[2].Leave()
	require.NotContains(t, heard[2], tell("later", 9, 1))
	require.Empty(t, heard[3])
}

func TestMulticastMayNotBeOnOffer(t *testing.T) {
	port := openPort(t)
	infiniBand, full := *port, *port
	infiniBand.Link, full.Limits.MaxMulticastGroups = fabric.InfiniBand, 0
	for _, p := range []*fabric.Port{&infiniBand, &full} {
		_, err := of(transporttest.NewWorld(t, 1, opener(p)).Processes[0]).Join(1, nil)
		require.ErrorIs(t, err, transport.ErrNoMulticast)
	}
}
