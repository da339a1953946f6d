//go:build rdma

package network_test

import (
	"fmt"
	"runtime"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-hpc/weft"
	"github.com/weft-hpc/weft/nbc"
	"github.com/weft-hpc/weft/rma"
	"github.com/weft-hpc/weft/wefttest"
)

const (
	small = 8
	long  = 128 << 10
)

// counts are totals so far, or their difference.
type counts struct{ cgoCalls, workRequests, doorbells, copied float64 }

func countsOf(c *weft.Comm) counts {
	s := c.Stats()
	return counts{float64(runtime.NumCgoCall()), float64(s.WorkRequests), float64(s.Doorbells), float64(s.CopiedBytes)}
}

func (c counts) since(b counts) counts {
	return counts{c.cgoCalls - b.cgoCalls, c.workRequests - b.workRequests, c.doorbells - b.doorbells, c.copied - b.copied}
}

// An operation runs between two ranks. A rank that has no start only serves the other.
type operation struct {
	start func() weft.Request
	reply func() weft.Request // of the peer's like operation, if it makes them too
}

type cost struct {
	start       counts // of the starting call on this rank: the median
	whole       counts // on both ranks: the mean. Its cgo calls are mostly polls, and mean nothing
	allocations float64
}

func (o operation) measure(t *testing.T, c *weft.Comm, rounds int) (result cost) {
	starts := make([]counts, 0, 2*rounds+1)
	round := func() {
		var reply weft.Request
		if o.reply != nil {
			reply = o.reply()
		}
		before := countsOf(c)
		request := o.start()
		starts = append(starts, countsOf(c).since(before))
		if err := weft.WaitAll(request, reply); err != nil {
			t.Fatal(err)
		}
	}
	for i := 0; i < rounds && o.start != nil; i++ { // connects, and fills the pools and caches
		round()
	}
	require.NoError(t, nbc.Barrier(c).Wait())
	before, operations := countsOf(c), 0.0
	if o.start != nil {
		result.allocations, operations = testing.AllocsPerRun(rounds, round), float64(rounds+1)
		slices.SortFunc(starts, func(a, b counts) int { return int(a.cgoCalls - b.cgoCalls) })
		result.start = starts[rounds]
	}
	require.NoError(t, nbc.Barrier(c).Wait())
	own := countsOf(c).since(before)
	sum := []float64{operations, own.workRequests - 1, own.doorbells - 1, own.copied} // less the barrier's message
	require.NoError(t, nbc.Allreduce(c, sum, sum, weft.Sum).Wait())
	result.whole = counts{workRequests: sum[1] / sum[0], doorbells: sum[2] / sum[0], copied: sum[3] / sum[0]}
	return result
}

func newOperation(name string, c *weft.Comm, w *rma.Window[byte], bytes int) operation {
	peer, out, in := 1-c.Rank(), make([]byte, bytes), make([]byte, bytes)
	switch {
	case name == "Send":
		return operation{
			start: func() weft.Request { return weft.Isend(c, out, peer, 0) },
			reply: func() weft.Request { return weft.Irecv(c, in, peer, 0, nil) },
		}
	case c.Rank() == 1:
		return operation{}
	case name == "Put":
		return operation{start: func() weft.Request { return w.Iput(out, peer, 0) }}
	default:
		return operation{start: func() weft.Request { return w.Iget(in, peer, 0) }}
	}
}

// With -v, TestCosts prints the table in docs/networks.md.
func TestCosts(t *testing.T) {
	for _, network := range []string{"rc", "ud"} {
		// With no helper, nothing else calls the device meanwhile.
		env := wefttest.Env("WEFT_NETWORK="+network, "WEFT_PROGRESS=caller")
		wefttest.Run(t, 2, func(t *testing.T, world *weft.Comm) {
			w, err := rma.Allocate[byte](world, long)
			require.NoError(t, err)
			defer w.Close()
			for _, name := range []string{"Send", "Put", "Get"} {
				for _, bytes := range []int{small, 4 << 10, long} {
					c := newOperation(name, world, w, bytes).measure(t, world, min(64, 8*long/bytes))
					if world.Rank() == 0 {
						check(t, network, fmt.Sprintf("%s of %d bytes on %s", name, bytes, network), bytes, c)
					}
				}
			}
		}, wefttest.Hosts(2), env)
	}
}

func check(t *testing.T, network, what string, bytes int, c cost) {
	copies := c.whole.copied / float64(bytes)
	t.Logf("%s: %.0f cgo calls to start, %.1f work requests, %.1f doorbells, %.1f copies, %.0f allocations",
		what, c.start.cgoCalls, c.whole.workRequests, c.whole.doorbells, copies, c.allocations)
	switch {
	case bytes == small:
		c.start.copied = 0
		assert.Equal(t, counts{cgoCalls: 1, workRequests: 1, doorbells: 1}, c.start, what)
		assert.Zero(t, c.allocations, what)
	case bytes == long && network == "rc":
		assert.Less(t, copies, 0.01, what)
	}
}
