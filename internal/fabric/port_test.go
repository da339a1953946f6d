//go:build rdma

package fabric

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weft-hpc/weft/internal/config"
	"github.com/weft-hpc/weft/verbs"
)

func TestChosenPortReachesItself(t *testing.T) {
	p, err := Open(automatic)
	require.NoError(t, err)
	defer p.Close()
	require.True(t, p.Reach.Routable(), "%s", p)

	channel, err := p.Context.NewCompletionChannel()
	require.NoError(t, err)
	cq, err := p.Context.NewCompletionQueue(4, channel)
	require.NoError(t, err)
	qp, err := p.PD.NewUD(verbs.QueuePairConfig{Capacity: verbs.Capacity{SendDepth: 1, ReceiveDepth: 1}, Send: cq, Port: p.Number})
	require.NoError(t, err)
	region, err := p.PD.Allocate(2*p.MTU+verbs.GRHSize, verbs.LocalWrite)
	require.NoError(t, err)
	handle, err := p.PD.NewAddressHandle(p.Route(p.Address))
	require.NoError(t, err)

	_, err = qp.PostReceive(verbs.ReceiveRequest{Buffer: region.Buffer(p.MTU, p.MTU+verbs.GRHSize)})
	require.NoError(t, err)
	_, err = qp.PostSend(verbs.SendRequest{Buffer: region.Buffer(0, p.MTU), To: verbs.Destination{Handle: handle, QueuePair: qp.Number()}})
	require.NoError(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	var got [1]verbs.Completion
	_, err = cq.Wait(ctx, got[:])
	require.NoError(t, err)
	require.NoError(t, got[0].Err())
	require.EqualValues(t, p.MTU+verbs.GRHSize, got[0].Length)

	counters := Counters(p.Name, p.Number)
	require.NotEmpty(t, counters)
	require.NotContains(t, counters, "lifespan")
}

func TestOverridesThatMatchNothing(t *testing.T) {
	_, err := Open(config.Settings{Device: "absent", GID: -1})
	require.ErrorContains(t, err, "WEFT_DEVICE=absent")
	_, err = Open(config.Settings{GID: 1 << 20})
	require.ErrorContains(t, err, "WEFT_GID=")
}
