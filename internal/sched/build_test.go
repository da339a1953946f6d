package sched

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func cluster(size, perHost int) *Topology {
	hosts := make([]int32, size)
	for rank := range hosts {
		hosts[rank] = int32(rank / perHost)
	}
	return NewTopology(hosts)
}

func steps(s *Schedule) []Step { return slices.Concat(s.Rounds...) }

func count(steps []Step, action Action) (n int) {
	for _, step := range steps {
		if step.Action == action {
			n++
		}
	}
	return n
}

func TestLongDataNeedsLittleScratch(t *testing.T) {
	const total = 256 * mib
	for _, size := range []int{2, 3, 8, 12, 64} {
		for _, perHost := range []int{1, 2, 5, size} {
			topo := cluster(size, perHost)
			for kind := Bcast; kind <= Exscan; kind++ {
				for flags := range 4 {
					call := Call{Kind: kind, Ordered: flags&1 != 0 && kind.reduces(), InPlace: flags&2 != 0, Root: 1, Element: 8, Bytes: total}
					if kind.perRank() {
						call.Bytes = total / size / 8 * 8
					}
					limit := total / 16
					if kind == Alltoall || kind == ReduceScatter {
						limit = total / 8
					}
					for _, rank := range []int{0, 1, size - 1} {
						assert.LessOrEqual(t, Build(call, rank, topo, Tuning{}).Scratch, limit, "%+v, rank %d of %d, %d to a host", call, rank, size, perHost)
					}
				}
			}
		}
	}
}

func TestHugeDataTakesBoundedSteps(t *testing.T) {
	topo := cluster(6, 2)
	for kind := Bcast; kind <= Exscan; kind++ {
		for _, a := range Algorithms(kind) {
			tuning := Tuning{Forced: map[Kind]Algorithm{kind: a}}
			at := func(bytes int) int {
				return len(steps(Build(Call{Kind: kind, Element: 8, Bytes: bytes}, 2, topo, tuning)))
			}
			assert.Equal(t, at(1<<44), at(1<<50), "%v by %s", kind, a)
			assert.Less(t, at(1<<44), 250_000, "%v by %s", kind, a)
		}
	}
}

func TestShortDataTakesLogarithmicSteps(t *testing.T) {
	for _, perHost := range []int{1, 32} {
		topo := cluster(65536, perHost)
		for kind := Barrier; kind <= Exscan; kind++ {
			if kind == Alltoall {
				continue // it sorts a block for each rank
			}
			for _, rank := range []int{0, 32, 40_001} {
				call := Call{Kind: kind, Element: 8, Bytes: 8}
				assert.Less(t, len(steps(Build(call, rank, topo, Tuning{}))), 130, "%v on rank %d", kind, rank)
				assert.Less(t, testing.AllocsPerRun(1, func() { Build(call, rank, topo, Tuning{}) }), 200.0, "%v on rank %d", kind, rank)
			}
		}
	}
}

func TestTwoHostsUseOneMessageAndNoScratch(t *testing.T) {
	topo := cluster(2, 1)
	for kind := Barrier; kind <= Alltoallv; kind++ {
		for _, bytes := range []int{0, 8, 32 * kib} {
			for rank := range 2 {
				s := Build(Call{Kind: kind, Element: 8, Bytes: bytes}, rank, topo, Tuning{})
				sends, recvs := count(s.Rounds[0], Send), count(s.Rounds[0], Recv)
				name := fmt.Sprintf("%v of %d bytes on rank %d", kind, bytes, rank)
				assert.True(t, sends <= 1 && recvs <= 1 && sends+recvs > 0, name)
				assert.Equal(t, sends+recvs, count(steps(s), Send)+count(steps(s), Recv), name)
				assert.Zero(t, s.Scratch, name)
			}
		}
	}
}

func TestPairwiseBoundsTransfersInFlight(t *testing.T) {
	for _, kind := range []Kind{Alltoall, Alltoallv, Reduce, Allreduce, ReduceScatter} {
		tuning := Tuning{Forced: map[Kind]Algorithm{kind: pairwise}}
		for _, round := range Build(Call{Kind: kind, Element: 8, Bytes: 8 * kib}, 0, cluster(300, 1), tuning).Rounds {
			require.LessOrEqual(t, count(round, Send)+count(round, Recv), maxInFlight, kind)
		}
	}
}

func TestDatagramsSendShortAlltoallDirectly(t *testing.T) {
	call, topo := Call{Kind: Alltoall, Element: 8, Bytes: 256}, cluster(256, 8)
	assert.Equal(t, lanes, Choose(call, topo, Tuning{}))
	assert.Equal(t, direct, Choose(call, topo, Tuning{Datagram: true}))

	call.Bytes = 8
	assert.Equal(t, direct, Choose(call, cluster(16, 1), Tuning{Datagram: true}))
	assert.Equal(t, lanes, Choose(call, topo, Tuning{Datagram: true}), "a packet for each tiny block costs more than forwarding")
}

func TestUnsuitedAlgorithmFallsBackToTable(t *testing.T) {
	call, topo := Call{Kind: Allreduce, Ordered: true, Element: 8, Bytes: mib}, cluster(8, 1)
	for _, a := range []Algorithm{ring, halving, twoLevel, lanes, bruck} {
		assert.Equal(t, Build(call, 3, topo, Tuning{}), Build(call, 3, topo, Tuning{Forced: map[Kind]Algorithm{Allreduce: a}}), a)
	}
}

func TestOnlyShortAllgathervAmongManyNeedsLengths(t *testing.T) {
	assert.True(t, NeedsLengths(Call{Kind: Allgatherv, Bytes: kib}, cluster(64, 8), Tuning{}))
	assert.False(t, NeedsLengths(Call{Kind: Allgatherv, Bytes: kib}, cluster(4, 2), Tuning{}))
	assert.False(t, NeedsLengths(Call{Kind: Allgatherv, Bytes: 64 * mib}, cluster(64, 8), Tuning{}))
	assert.False(t, NeedsLengths(Call{Kind: Allgather, Bytes: 8}, cluster(64, 8), Tuning{}))
}

func TestParseForced(t *testing.T) {
	for kind := Barrier; kind <= Alltoallv; kind++ {
		for _, a := range Algorithms(kind) {
			forced, err := ParseForced(map[string]string{strings.ToLower(kind.String()): string(a)})
			require.NoError(t, err)
			require.Equal(t, map[Kind]Algorithm{kind: a}, forced)
		}
	}
	_, err := ParseForced(map[string]string{"broadcast": "chain"})
	assert.ErrorContains(t, err, `no collective is called "broadcast"; use one of [barrier bcast `)
	_, err = ParseForced(map[string]string{"scan": "ring"})
	assert.ErrorContains(t, err, `scan has no algorithm "ring"; use one of [doubling chain two-level]`)
	assert.Equal(t, "Kind(0)", Kind(0).String())
	assert.Empty(t, Algorithms(99))
}

func FuzzParseForced(f *testing.F) {
	f.Add("bcast", "chain")
	f.Add("", "")
	f.Fuzz(func(t *testing.T, collective, algorithm string) {
		forced, err := ParseForced(map[string]string{collective: algorithm})
		require.Equal(t, err == nil, len(forced) == 1)
		for kind, a := range forced {
			require.Contains(t, Algorithms(kind), a)
		}
	})
}

func BenchmarkBuild(b *testing.B) {
	for _, size := range []int{2, 64, 65536} {
		topo := cluster(size, min(size/2, 32))
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			for b.Loop() {
				Build(Call{Kind: Allreduce, Element: 8, Bytes: 8}, 0, topo, Tuning{})
			}
		})
	}
}
