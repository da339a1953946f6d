package loggp

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-hpc/weft/internal/sched"
)

func call(kind sched.Kind, bytes int) sched.Call {
	return sched.Call{Kind: kind, Element: 8, Bytes: bytes}
}

func predict(t *testing.T, m Machine, c sched.Call, a sched.Algorithm) Prediction {
	t.Helper()
	p, err := m.Predict(c, a)
	require.NoError(t, err)
	return p
}

func TestMatchesClosedForms(t *testing.T) {
	const latency, overhead, perByte, n = 1000.0, 200.0, 0.5, 1 << 20
	machine := func(hosts, perHost int) Machine {
		return Machine{Hosts: hosts, PerHost: perHost, Network: Level{latency, overhead, perByte}, Eager: 1024}
	}
	short := 2*overhead + latency + 8*perByte
	long := overhead + 4*latency + n*perByte // announce, ask, move, acknowledge
	for name, c := range map[string]struct {
		machine   Machine
		call      sched.Call
		algorithm sched.Algorithm
		want      float64
	}{
		"short message":  {machine(2, 1), call(sched.Bcast, 8), "direct", short},
		"long message":   {machine(2, 1), call(sched.Bcast, n), "direct", long},
		"binomial tree":  {machine(1024, 1), call(sched.Bcast, 8), "binomial", 10 * short},
		"doubling":       {machine(1024, 1), call(sched.Allreduce, 8), "doubling", 10 * short},
		"ring":           {machine(65536, 1), call(sched.Allgather, n), "ring", 65535 * long},
		"shared adapter": {machine(2, 4), call(sched.Allreduce, n), "doubling", long + 3*n*perByte},
	} {
		assert.InDelta(t, c.want, predict(t, c.machine, c.call, c.algorithm).Time, 1e-3, name)
	}
}

func TestOneHostStandsForAll(t *testing.T) {
	for _, m := range []Machine{RC(12, 4), UD(12, 4)} {
		for kind := sched.Barrier; kind <= sched.Exscan; kind++ {
			for _, a := range sched.Algorithms(kind) {
				for _, bytes := range []int{48 * 8, 48 << 15} {
					all, err := m.job(call(kind, bytes), a).predict(m.Hosts)
					require.NoError(t, err)
					assert.InEpsilon(t, all.Time, predict(t, m, call(kind, bytes), a).Time, 1e-9, "%v of %d bytes by %s", kind, bytes, a)
				}
			}
		}
	}
	assert.True(t, RC(12, 4).job(call(sched.Alltoall, 8), "pairwise").symmetric())
	assert.False(t, RC(12, 4).job(call(sched.Bcast, 8), "binomial").symmetric())
}

func TestConnectionsCostOnlyOnRC(t *testing.T) {
	c := call(sched.Alltoall, 8)
	rc := predict(t, RC(32, 32), c, "direct")
	assert.Equal(t, 31*32, rc.Peers)
	assert.Greater(t, rc.Time, 2*predict(t, UD(32, 32), c, "direct").Time)
}

func TestRefusesWhatItCannotModel(t *testing.T) {
	_, err := RC(2048, 32).Predict(call(sched.Reduce, 1<<20), "pairwise")
	assert.ErrorIs(t, err, ErrTooLarge)
	_, err = RC(2, 2).Predict(call(sched.Alltoallv, 0), "")
	assert.ErrorContains(t, err, "no lengths")
}

// The table trades some modelled time for less Scratch, fewer connections and less contention for memory.
func TestTableIsNearTheBest(t *testing.T) {
	for _, m := range []Machine{RC(2, 1), RC(13, 1), RC(64, 1), RC(2, 16), RC(13, 6), RC(16, 16), UD(13, 1), UD(64, 1), UD(13, 6), UD(8, 32)} {
		for kind := sched.Barrier; kind <= sched.Exscan; kind++ {
			if m.MTU > 0 && kind != sched.Alltoall {
				continue // no other row reads datagram
			}
			longest := 2 << 20
			if kind >= sched.Gather && kind <= sched.Alltoall || kind == sched.ReduceScatter {
				longest = 128 << 10
			}
			for bytes := 8; bytes <= longest; bytes *= 8 {
				c := call(kind, bytes)
				chosen := predict(t, m, c, "")
				for _, a := range sched.Algorithms(kind) {
					if a != chosen.Algorithm && m.Choice(c, a) == a {
						assert.Less(t, chosen.Time, 1.6*predict(t, m, c, a).Time, "%v of %d bytes on %d×%d: %s against %s", kind, bytes, m.Hosts, m.PerHost, chosen.Algorithm, a)
					}
				}
			}
		}
	}
}
