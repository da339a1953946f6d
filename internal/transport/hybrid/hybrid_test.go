//go:build rdma

package hybrid

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weft-hpc/weft/internal/config"
	"github.com/weft-hpc/weft/internal/fabric"
	"github.com/weft-hpc/weft/internal/transport"
	"github.com/weft-hpc/weft/internal/transport/transporttest"
)

func opener(t *testing.T, policy policy) transporttest.Opener {
	port, err := fabric.Open(config.Default())
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, port.Close()) })
	return func(job transport.Job, sink transport.Sink) (transport.Transport, []byte, error) {
		return open(job, sink, port, policy)
	}
}

func TestContract(t *testing.T) {
	transporttest.Run(t, opener(t, defaultPolicy), transporttest.NeedsPolling())
}

// TestOneLinkGoesRound has a process give its only link to each peer in turn, while every peer goes
// on talking now and then.
func TestOneLinkGoesRound(t *testing.T) {
	for name, sleepy := range map[string]bool{"spinning": false, "asleep": true} {
		t.Run(name, func(t *testing.T) {
			w := transporttest.NewWorld(t, 4, opener(t, policy{links: 1, busy: 8, idle: 2 * time.Millisecond}))
			w.Sleepy = sleepy
			hub := w.Processes[0]
			random := rand.New(rand.NewPCG(4, 5))
			for turn := range 12 {
				favourite := 1 + turn%3
				for start := time.Now(); !hub.Transport.(*Transport).Direct(favourite); w.Deliver() {
					require.Less(t, time.Since(start), transporttest.Timeout)
					for range 16 {
						hub.Post(favourite, random.IntN(1<<random.IntN(15)))
						w.Processes[favourite].Post(0, random.IntN(100))
					}
					if other := 1 + random.IntN(6); other < 4 {
						w.For(3 * time.Millisecond)
						hub.Post(other, 8, 20_000)
						w.Processes[other].Post(0, 20_000, 8)
					}
				}
			}
			w.Until("the old connections are closed", func() bool { return hub.Stats().Connections <= 2 })
			for _, p := range w.Processes {
				require.Empty(t, p.Recorder.Losses)
			}
		})
	}
}
