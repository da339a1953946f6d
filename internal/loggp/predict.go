package loggp

import (
	"errors"
	"fmt"
	"slices"

	"github.com/weft-hpc/weft/internal/sched"
)

// maxSteps bounds the model's memory, and keeps a prediction to seconds.
const maxSteps = 24 << 20

// ErrTooLarge is the error for a call whose ranks together take too many steps to simulate.
var ErrTooLarge = errors.New("too many steps to simulate")

// Prediction is the modelled cost of one collective, which all ranks start together.
type Prediction struct {
	Algorithm sched.Algorithm
	Time      float64 // nanoseconds until the last rank finishes, with connections already made
	Peers     int     // the most ranks on other hosts that one rank talks to
	Scratch   int     // the most bytes on one rank
}

// Predict models an even collective, by the table's algorithm unless forced names one that suits.
func (m Machine) Predict(call sched.Call, forced sched.Algorithm) (Prediction, error) {
	j := m.job(call, forced)
	if j.symmetric() {
		return j.predict(1)
	}
	return j.predict(m.Hosts)
}

// Choice returns the algorithm that Predict would model.
func (m Machine) Choice(call sched.Call, forced sched.Algorithm) sched.Algorithm {
	j := m.job(call, forced)
	return sched.Choose(call, j.topo, j.tuning)
}

// job is a call on a machine.
type job struct {
	Machine
	call   sched.Call
	topo   *sched.Topology
	tuning sched.Tuning
}

func (m Machine) job(call sched.Call, forced sched.Algorithm) job {
	hosts := make([]int32, m.ranks())
	for rank := range hosts {
		hosts[rank] = int32(rank / m.PerHost)
	}
	tuning := sched.Tuning{Datagram: m.MTU > 0, Forced: map[sched.Kind]sched.Algorithm{call.Kind: forced}}
	return job{m, call, sched.NewTopology(hosts), tuning}
}

// step is what the model keeps of a sched.Step.
type step struct {
	bytes  int
	peer   int32 // counted from the first rank of the step's own host
	action sched.Action
	last   bool // in its round
}

func (j job) steps(rank int) (steps []step, scratch int) {
	schedule := sched.Build(j.call, rank, j.topo, j.tuning)
	count := 0
	for _, round := range schedule.Rounds {
		count += len(round)
	}
	steps = make([]step, 0, count)
	for _, round := range schedule.Rounds {
		for i, s := range round {
			brief := step{bytes: max(s.To.Length, s.From.Length), action: s.Action, last: i == len(round)-1}
			if s.Action == sched.Send || s.Action == sched.Recv {
				brief.peer = int32((s.Peer - rank/j.PerHost*j.PerHost + j.ranks()) % j.ranks())
			}
			steps = append(steps, brief)
		}
	}
	return steps, schedule.Scratch
}

// symmetric reports whether every host runs the same transfers, shifted, judging by a sample. Then one
// host stands for all, which brings rings and all-to-all exchanges of 65,536 ranks within reach.
func (j job) symmetric() bool {
	transfers := func(rank int) []step {
		steps, _ := j.steps(rank)
		return slices.DeleteFunc(steps, func(s step) bool { return s.action != sched.Send && s.action != sched.Recv })
	}
	for _, index := range []int{0, j.PerHost - 1} {
		first := transfers(index)
		for _, host := range []int{1 % j.Hosts, j.Hosts / 2, j.Hosts - 1} {
			if !slices.Equal(first, transfers(host*j.PerHost+index)) {
				return false
			}
		}
	}
	return true
}

// predict simulates the first host, or all of them.
func (j job) predict(hosts int) (Prediction, error) {
	if j.call.Kind >= sched.Gatherv {
		return Prediction{}, fmt.Errorf("cannot model %v: its schedules hold no lengths", j.call.Kind)
	}
	p := Prediction{Algorithm: sched.Choose(j.call, j.topo, j.tuning)}
	s := &simulation{Machine: j.Machine, processors: make([]processor, hosts*j.PerHost), adapters: make([]adapter, hosts)}
	if typical, _ := j.steps(len(s.processors) - 1); len(typical)*len(s.processors) > maxSteps {
		return p, ErrTooLarge
	}
	seenBy, total := make([]int, j.ranks()), 0
	for rank := range s.processors {
		steps, scratch := j.steps(rank)
		if total += len(steps); total > maxSteps {
			return p, ErrTooLarge
		}
		peers := 0
		for _, st := range steps {
			if int(st.peer) >= j.PerHost && seenBy[st.peer] != rank+1 {
				seenBy[st.peer] = rank + 1
				peers++
			}
		}
		s.processors[rank].steps = steps
		s.adapters[rank/j.PerHost].connections += peers
		p.Peers, p.Scratch = max(p.Peers, peers), max(p.Scratch, scratch)
	}
	var err error
	p.Time, err = s.run()
	return p, err
}
