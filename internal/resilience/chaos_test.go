package resilience_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/weft-hpc/weft"
	"github.com/weft-hpc/weft/internal/launch"
)

// Each chaos job has a supervisor, which starts the ranks, strikes when the victim says that it has
// reached its step, and checks how the job ends. The ranks shrink after each failure and start again.

const planVariable = "WEFT_TEST_PLAN"

func init() { programs["supervisor"], programs["chaos"] = supervise, playChaos }

// The blows.
const (
	kill     = "kill"
	killTwo  = "kill two"  // the second when it begins to shrink
	stop     = "stop"      // and continue
	stopKill = "stop-kill" // once it has held the others up
	cut      = "cut"       // the link between all hosts
)

// The steps before and after a workload's.
const (
	atStart    = -1
	chaosSteps = 24
	atClose    = chaosSteps
)

type plan struct {
	Seed           uint64
	Setup, Ranks   int
	Blow           string
	Victim, Second int // processes
	Step           int
	Delay, Pause   time.Duration
}

func newPlan(seed uint64) plan {
	random := rand.New(rand.NewPCG(seed, 1))
	p := plan{Seed: seed, Setup: int(seed) % len(chaosSetups), Ranks: ranks - 1 + random.IntN(3), Step: random.IntN(chaosSteps)}
	s := chaosSetups[p.Setup]
	if s.hosts == 1 && random.IntN(8) == 0 {
		p.Ranks = 10 // lanes are shared
	}
	blows := []string{kill, kill, kill, kill, kill, killTwo, killTwo, stop, stop, stopKill}
	if s.hosts > 1 && canCut() {
		blows = append(blows, cut)
	}
	p.Blow, p.Victim = blows[random.IntN(len(blows))], random.IntN(p.Ranks+s.hostsFor(p.Ranks)*s.ghosts)
	p.Second = (p.Victim + 1 + random.IntN(p.Ranks-1)) % p.Ranks
	if p.Blow == killTwo && (p.Ranks < 3 || p.Second == p.Victim) {
		p.Blow = kill
	}
	p.Delay = time.Duration(random.Int64N(int64(2 * time.Millisecond)))
	p.Pause = time.Duration(random.Int64N(int64(300 * time.Millisecond)))
	switch random.IntN(10) {
	case 0:
		p.Step, p.Delay = atStart, 10*p.Delay
	case 1:
		p.Step, p.Delay = atClose, p.Delay/4
	}
	return p
}

func readPlan() (p plan, err error) {
	err = json.Unmarshal([]byte(os.Getenv(planVariable)), &p)
	return p, err
}

// dead returns the ranks that errors may name.
func (p plan) dead() []int {
	s := chaosSetups[p.Setup]
	first := p.Victim
	if spec := s.spec(p.Ranks, ""); first >= p.Ranks { // a ghost goes by its host's first rank
		for first = 0; spec.Host(first) != spec.Host(p.Victim); {
			first++
		}
	}
	switch p.Blow {
	case stop:
		return nil
	case killTwo:
		return []int{first, p.Second}
	}
	return []int{first}
}

// explains reports whether the blow accounts for an error.
func (p plan) explains(err error) bool {
	blamed, ok := errors.AsType[*weft.RankError](err)
	if errors.Is(err, errWrong) || p.Blow == stop || !ok {
		return false
	}
	// Survivors close what they were working on, and that may be the first news.
	return p.Blow == cut || slices.Contains(p.dead(), blamed.Rank) || strings.Contains(blamed.Error(), "closed the communicator")
}

func playChaos() error {
	p, err := readPlan()
	if err != nil {
		return err
	}
	fmt.Println("pid", os.Getpid())
	reach := func(step int) {
		if step == p.Step && processNumber == p.Victim%p.Ranks {
			fmt.Println("strike")
		}
	}
	reach(atStart)
	world, failure := weft.Init()
	if failure != nil {
		fmt.Println("unstarted", failure)
		return nil
	}
	// Shrink is the only agreement that a death cannot split, so its size alone decides who goes on.
	var sizes []int
	for c, size := world, world.Size()+1; c.Size() < size; sizes = append(sizes, c.Size()) {
		w, err := newWorkload(c, p.Seed, long)
		for step := 0; step < chaosSteps && err == nil; step++ {
			if c == world {
				reach(step)
			}
			err = w.step()
		}
		if err = errors.Join(err, w.close()); err != nil && !p.explains(err) {
			return err
		} else if err != nil {
			fmt.Println("hit", strings.ReplaceAll(err.Error(), "\n", "; "))
		}
		if processNumber == p.Second && p.Blow == killTwo {
			fmt.Println("again")
		}
		size = c.Size()
		if c, failure = c.Shrink(); failure != nil {
			return failure
		}
		if err != nil && c.Size() == size && p.Victim < p.Ranks {
			return fmt.Errorf("nobody was left out after: %w", err)
		}
	}
	fmt.Println("done", sizes)
	reach(atClose)
	return world.Close()
}

// A supervisor hears what the processes print, a line at a time.
type supervisor struct {
	plan
	mu      sync.Mutex
	pids    map[int]chan int
	said    map[string]map[int]string // by first word and process
	strikes sync.WaitGroup
	over    chan struct{}
	failure error
}

func (s *supervisor) Write(lines []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for line := range strings.Lines(string(lines)) {
		var process int
		var word string
		if _, err := fmt.Sscanf(line, "[%d] %s", &process, &word); err != nil {
			continue
		}
		_, rest, _ := strings.Cut(strings.TrimSpace(line), word)
		if s.said[word] == nil {
			s.said[word] = map[int]string{}
		}
		s.said[word][process] = strings.TrimSpace(rest)
		switch word {
		case "pid":
			pid, _ := strconv.Atoi(s.said[word][process])
			s.pids[process] <- pid
		case "strike":
			s.strikes.Go(func() { s.strike(s.Blow, s.Victim) })
		case "again":
			s.strikes.Go(func() { s.strike(kill, s.Second) })
		}
	}
	return os.Stderr.Write(lines)
}

func (s *supervisor) strike(blow string, victim int) {
	var pid int
	select {
	case pid = <-s.pids[victim]:
	case <-s.over:
		return
	}
	// The supervisor has a PID namespace to itself, so the number cannot have passed to a stranger.
	signal := func(signal unix.Signal) { _ = unix.Kill(pid, signal) }
	delay := unix.NsecToTimespec(int64(s.Delay))
	_ = unix.Nanosleep(&delay, nil) // finer than Go's timers
	switch blow {
	case cut:
		s.failure = setLink(false)
	case stop, stopKill:
		signal(unix.SIGSTOP)
		if time.Sleep(s.Pause); blow == stop {
			signal(unix.SIGCONT)
			break
		}
		fallthrough
	default:
		signal(unix.SIGKILL)
	}
}

// supervise runs one job, and prints when the blow fell.
func supervise() error {
	p, err := readPlan()
	if err = errors.Join(err, setLink(true)); err != nil {
		return err
	}
	s := &supervisor{plan: p, pids: map[int]chan int{}, said: map[string]map[int]string{}, over: make(chan struct{})}
	spec := chaosSetups[p.Setup].spec(p.Ranks, "chaos")
	spec.KeepGoing, spec.Stdout, spec.Stderr = true, s, os.Stderr
	for process := range p.Ranks + spec.Hosts*spec.Ghosts {
		s.pids[process] = make(chan int, 1)
	}
	signals := make(chan os.Signal, 2)
	spec.Signals = signals
	defer time.AfterFunc(jobLimit-6*time.Second, func() { signals <- unix.SIGUSR2 }).Stop()
	defer time.AfterFunc(jobLimit-4*time.Second, func() { signals <- unix.SIGQUIT }).Stop()
	ctx, cancel := context.WithTimeout(context.Background(), jobLimit)
	defer cancel()
	result, err := launch.Run(ctx, spec)
	close(s.over)
	s.strikes.Wait()
	if err = errors.Join(err, ctx.Err(), s.failure, setLink(true), s.judge(result)); err != nil {
		return err
	}
	if err := unix.Waitid(unix.P_ALL, 0, new(unix.Siginfo), unix.WEXITED|unix.WNOHANG, nil); !errors.Is(err, unix.ECHILD) {
		return errors.New("a process has outlived the job")
	}
	switch {
	case len(s.said["unstarted"]) > 0:
		fmt.Print("failed the start")
	case len(s.said["hit"]) > 0:
		fmt.Print("failed calls")
	default:
		fmt.Print("failed no call")
	}
	return nil
}

func (s *supervisor) judge(result launch.Result) error {
	endings := map[string]bool{}
	for _, exit := range result.Exits {
		struck := s.Blow != stop && s.Blow != cut && (exit.Rank == s.Victim || s.Blow == killTwo && exit.Rank == s.Second)
		sizes, done := s.said["done"][exit.Rank]
		_, unstarted := s.said["unstarted"][exit.Rank]
		switch {
		case struck && exit.Signal == unix.SIGKILL:
		case exit.Status() != 0:
			return errors.New(exit.String())
		case unstarted && (s.Step != atStart || s.Blow == stop), !done && !unstarted && !exit.Ghost:
			return fmt.Errorf("rank %d did not finish", exit.Rank)
		case done:
			endings[sizes] = true
		}
	}
	if len(endings) > 1 && s.Blow != cut {
		return fmt.Errorf("the survivors' communicators shrank differently: %v", s.said["done"])
	}
	return nil
}

// TestChaos runs WEFT_TEST_CHAOS jobs, whose seeds count from WEFT_TEST_SEED.
func TestChaos(t *testing.T) {
	if !sharedLink {
		t.Parallel()
	}
	jobs, first := knob(t, "WEFT_TEST_CHAOS", chaosJobs, strconv.Atoi), knob(t, "WEFT_TEST_SEED", 0, strconv.Atoi)
	var mu sync.Mutex
	tally := map[string]int{}
	start := func(c *crowd, cuts bool) {
		for seed := first; seed < first+jobs; seed++ {
			if p := newPlan(uint64(seed)); (p.Blow == cut) == cuts {
				c.run(strconv.Itoa(seed), func(t *testing.T) {
					outcome := p.run(t)
					mu.Lock()
					defer mu.Unlock()
					tally[chaosSetups[p.Setup].name]++
					tally[p.Blow+" "+outcome]++
				})
			}
		}
	}
	busy, waiting := newCrowd(t, jobsAtOnce), newCrowd(t, 1)
	if !sharedLink {
		waiting = newCrowd(t, 32) // a job whose link is cut spends ten seconds asleep
	}
	if start(waiting, true); sharedLink {
		waiting.Wait()
	}
	start(busy, false)
	busy.Wait()
	waiting.Wait()
	for _, name := range slices.Sorted(maps.Keys(tally)) {
		t.Log(tally[name], name)
	}
}

func (p plan) run(t *testing.T) (outcome string) {
	scratch := t.TempDir()
	cmd := exec.CommandContext(t.Context(), must(os.Executable())(t))
	cmd.Env = append(os.Environ(), programVariable+"=supervisor", planVariable+"="+string(must(json.Marshal(p))(t)), "TMPDIR="+scratch)
	cmd.Dir, cmd.SysProcAttr = scratch, isolation()
	var transcript strings.Builder
	cmd.Stderr = &transcript
	output, err := cmd.Output()
	require.NoError(t, err, "%+v on %s\n%s", p, chaosSetups[p.Setup].name, &transcript)
	require.Empty(t, must(os.ReadDir(scratch))(t))
	return string(output)
}
