package offload

import (
	"math/bits"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-hpc/weft/internal/sched"
)

var plainly = mapping{
	member: func(rank int) int { return rank },
	locate: func(r sched.Ref) span { return span{r.Offset, r.Length} },
}

func TestPlansPairUpOverTheGroupsConnections(t *testing.T) {
	type message struct {
		span
		protocol protocol
	}
	check := func(size int, algorithms map[string]string, build func(planner) (*plan, error)) {
		sent, received := map[[2]int][]message{}, map[[2]int][]message{}
		readies := map[[2]int]int{}
		for rank := range size {
			planner, err := newPlanner(rank, size, 4, algorithms)
			require.NoError(t, err)
			p, err := build(planner)
			require.NoError(t, err)
			for _, a := range p.arrivals {
				edge := [2]int{a.peer, rank}
				if received[edge] = append(received[edge], message{a.span, a.protocol}); a.closesBatch {
					readies[edge]++
				}
			}
			for _, a := range p.script {
				if edge := [2]int{rank, a.peer}; a.verb == send {
					require.Equal(t, 1, bits.OnesCount(uint((a.peer-rank+size)%size)))
					if sent[edge] = append(sent[edge], message{a.span, a.protocol}); a.opensBatch {
						readies[edge]--
					}
				}
			}
		}
		require.Equal(t, sent, received)
		for _, unmatched := range readies {
			require.Zero(t, unmatched)
		}
	}
	for size := 2; size <= 35; size++ {
		for _, algorithms := range []map[string]string{nil, {"bcast": "chain", "allgather": "ring"}} {
			for _, bytes := range []int{1, slotBytes + 1, 3*messageBytes + 1} {
				check(size, algorithms, func(p planner) (*plan, error) { return p.bcast(bytes%size, bytes) })
				check(size, algorithms, func(p planner) (*plan, error) { return p.allgather(blockStarts(nil, size, size*bytes)) })
			}
		}
	}
}

func TestSmallBroadcastIsForwardedFromItsSlot(t *testing.T) {
	planner, err := newPlanner(1, 3, defaultDepth, map[string]string{"bcast": "chain"})
	require.NoError(t, err)
	p, err := planner.bcast(0, 10)
	require.NoError(t, err)
	require.Equal(t, &plan{
		arrivals: []arrival{{span: span{0, 10}, peer: 0, protocol: eager}},
		script:   []action{{verb: await}, {verb: send, span: span{0, 10}, peer: 2, protocol: eager}},
	}, p)
}

func TestSchedulesThatACardCannotRun(t *testing.T) {
	a, b := sched.Ref{Buffer: sched.Dst, Length: 8}, sched.Ref{Buffer: sched.Dst, Offset: 7, Length: 8}
	for why, steps := range map[string][]sched.Step{
		"only send and receive": {{Action: sched.Combine, To: a, From: a, With: a}},
		"bytes 7 to 15":         {{Action: sched.Recv, To: a}, {Action: sched.Recv, To: b}},
		"bytes 0 to 8":          {{Action: sched.Send, From: b}, {Action: sched.Recv, To: a}},
	} {
		_, err := compile(&sched.Schedule{Rounds: [][]sched.Step{steps}}, plainly, 1)
		require.ErrorContains(t, err, why)
	}
}

// gossip makes schedules in which members pass on random runs of the cells that they know. It returns
// the cells that each knows at the start and at the end.
func gossip(random *rand.Rand, size, cells, cellBytes int) (schedules []sched.Schedule, first, last [][]bool) {
	schedules, first, last = make([]sched.Schedule, size), make([][]bool, size), make([][]bool, size)
	for rank := range size {
		first[rank] = make([]bool, cells)
	}
	for cell := range cells {
		first[cell/4%size][cell] = true
	}
	fresh := make([]bool, size) // has received in its open round
	add := func(rank int, step sched.Step) {
		s := &schedules[rank]
		if len(s.Rounds) == 0 || fresh[rank] && step.Action == sched.Send || random.IntN(8) == 0 {
			s.Rounds, fresh[rank] = append(s.Rounds, nil), false
		}
		s.Rounds[len(s.Rounds)-1] = append(s.Rounds[len(s.Rounds)-1], step)
		fresh[rank] = fresh[rank] || step.Action == sched.Recv
	}
	for rank := range size {
		last[rank] = slices.Clone(first[rank])
	}
	for range 4 * size * cells {
		from, lo, most := random.IntN(size), random.IntN(cells), random.IntN(6)
		to, hi := (from+1<<random.IntN(bits.Len(uint(size-1))))%size, lo
		for ; hi < min(cells, lo+most) && last[from][hi] && !last[to][hi]; hi++ {
			last[to][hi] = true
		}
		if hi > lo || random.IntN(32) == 0 {
			ref := sched.Ref{Buffer: sched.Dst, Offset: lo * cellBytes, Length: (hi - lo) * cellBytes}
			add(from, sched.Step{Action: sched.Send, Peer: to, From: ref})
			add(to, sched.Step{Action: sched.Recv, Peer: from, To: ref})
		}
	}
	return schedules, first, last
}

func TestRandomSchedulesNeverDeadlock(t *testing.T) {
	const cells, runs = 24, 3
	devices := make([]*Device, steps(6, 3))
	for i := range devices {
		devices[i] = open(t)
	}
	for seed := range uint64(steps(40, 6)) {
		random := rand.New(rand.NewPCG(seed, 2))
		size, depth, cellBytes := 2+random.IntN(len(devices)-1), 1<<random.IntN(4), []int{3, 1500, 5000}[seed%3]
		schedules, first, last := gossip(random, size, cells, cellBytes)
		truth := noise(seed, cells*cellBytes)
		only := func(known []bool) []byte {
			data := make([]byte, len(truth))
			for cell, isKnown := range known {
				if s := (span{cell * cellBytes, cellBytes}); isKnown {
					copy(s.of(data), s.of(truth))
				}
			}
			return data
		}
		exchange, lanes := exchanges(size), make([]*lane, size)
		var all sync.WaitGroup
		for rank := range size {
			all.Go(func() {
				wake := make(chan struct{}, 1)
				l := newLane(devices[rank], rank, size, depth, wake)
				lanes[rank] = l
				must(connect(t.Context(), exchange(rank), rank, func() error { return nil }, l))
				p, err := compile(&schedules[rank], plainly, max(depth/2, 1))
				must(err)
				var lists [runs]list
				for i := range lists {
					m, err := l.reach(only(first[rank]), true)
					must(err)
					lists[i].start(l, p, m)
				}
				for i := range lists {
					for ended := false; !ended; {
						must(l.feed())
						ended, err = lists[i].ended()
						if must(err); !ended {
							<-wake
						}
					}
					got := lists[i].user
					must(lists[i].finish())
					assert.True(t, slices.Equal(only(last[rank]), got), "seed %d, member %d", seed, rank)
				}
			})
		}
		all.Wait()
		for _, l := range lanes {
			require.NoError(t, l.close())
		}
	}
}

// must stops the tests, since the other members would wait for ever.
func must(err error) {
	if err != nil {
		panic(err)
	}
}
