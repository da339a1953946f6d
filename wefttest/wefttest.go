// Package wefttest runs the body of a test on several ranks under plain go test.
//
//	func TestSum(t *testing.T) {
//		wefttest.Run(t, 4, func(t *testing.T, world *weft.Comm) {
//			sum := []int{world.Rank()}
//			if err := nbc.Allreduce(world, sum, sum, weft.Sum).Wait(); err != nil || sum[0] != 6 {
//				t.Fatal(sum, err)
//			}
//		})
//	}
//
// The ranks are real processes: the test binary, started again. The flags -run, -skip, -v, -short,
// -race and -cover apply to them, and so do the WEFT_ settings. Profiles cover the parent only. The
// cache of go test does not see files that only a body reads, so use -count=1 after changing one.
//
// WEFT_TEST_WRAP is a command to put before the test binary, such as qemu-aarch64.
//
// # On a cluster
//
// A test binary (from go test -c) that srun, mpiexec or a rendezvous starts on several ranks runs
// its bodies on those ranks, spread over as many hosts as possible. Call [Main] from TestMain, and
// call neither t.Parallel nor -shuffle, since all processes must make their Runs in one order.
// Nothing is checked for leaks there. A Run that the job cannot serve, for want of ranks or hosts or
// because of its options, is started by rank 0 on its own machine.
package wefttest

import (
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/weft-hpc/weft"
	"github.com/weft-hpc/weft/internal/config"
)

const defaultTimeout = 2 * time.Minute

// An Option changes how [Run] starts its ranks.
type Option func(*plan)

// A plan is one call of Run.
type plan struct {
	ranks, hosts, ghosts int
	env, wrap            []string
	mayDie               []int
	timeout              time.Duration
	body                 func(*testing.T, *weft.Comm)
	call                 string // the same in every process, and unique in each
}

// Hosts divides the ranks into k blocks that act as hosts and talk through the network.
func Hosts(k int) Option { return func(p *plan) { p.hosts = k } }

// Ghosts adds g ghost processes to each host. They are numbered after the ranks.
func Ghosts(g int) Option { return func(p *plan) { p.ghosts = g } }

// Env adds entries of the form "NAME=value" to the ranks' environment.
func Env(entries ...string) Option { return func(p *plan) { p.env = append(p.env, entries...) } }

// Timeout replaces the limit of two minutes, after which the ranks print their stacks and fail.
func Timeout(d time.Duration) Option { return func(p *plan) { p.timeout = d } }

// Wrap starts each rank through a command, which gets the rank's command line as further arguments
// and finds its number in PMI_RANK.
func Wrap(argv ...string) Option { return func(p *plan) { p.wrap = append(p.wrap, argv...) } }

// MayDie lets the given ranks or ghosts exit or be killed without failing the test. The others run on.
func MayDie(ranks ...int) Option { return func(p *plan) { p.mayDie = append(p.mayDie, ranks...) } }

// Run calls body on each of ranks processes and returns when all have ended. If any fails, Run
// reports the output of each under its rank and calls t.FailNow; if any skips, t.SkipNow.
//
// Run closes the world after the body's subtests and cleanups. A rank then fails if it has more
// goroutines, descriptors, memfd mappings, registered memory or child processes than before it joined.
//
// Each rank runs the test again from its start, passes over earlier calls of Run, and ends the test
// after the body. So the way to Run must be repeatable, subtests' names included, and the body
// shares no variable with the caller. Hand it values such as a t.TempDir through [Env].
func Run(t *testing.T, ranks int, body func(t *testing.T, world *weft.Comm), opts ...Option) {
	t.Helper()
	p := &plan{ranks: ranks, timeout: defaultTimeout, body: body, call: nameCall(t)}
	for _, opt := range opts {
		opt(p)
	}
	if inBody.Load() {
		t.Fatal("wefttest: a body cannot call Run, nor can parallel tests on a cluster; use world.Split")
	}
	if wanted := os.Getenv(callVariable); wanted != "" {
		if wanted == p.call {
			p.runAsRank(t)
		}
		return
	}
	settings, err := config.FromEnv()
	if err == nil {
		err = p.check()
	}
	if err != nil {
		t.Fatal("wefttest: ", err)
	}
	if job := outsideJob(settings); job != nil {
		job.run(t, p)
		return
	}
	if p.ghosts == 0 {
		p.ghosts = settings.Ghosts
	}
	p.launch(t).apply(t)
}

func (p *plan) check() error {
	for _, entry := range p.env {
		if !strings.Contains(entry, "=") {
			return fmt.Errorf("Env(%q) is not of the form NAME=value", entry)
		}
	}
	if p.timeout <= 0 {
		return fmt.Errorf("Timeout(%v) must be positive", p.timeout)
	}
	return p.spec([]string{"test"}).Check()
}

// calls counts each test's calls of Run.
var calls = struct {
	sync.Mutex
	made map[*testing.T]int
}{made: map[*testing.T]int{}}

func nameCall(t *testing.T) string {
	calls.Lock()
	defer calls.Unlock()
	calls.made[t]++
	t.Cleanup(func() {
		calls.Lock()
		defer calls.Unlock()
		delete(calls.made, t)
	})
	return fmt.Sprintf("call %d of %s", calls.made[t], t.Name())
}

// A verdict is how a body ended. Over several ranks, the greatest counts.
type verdict int32

const (
	undecided verdict = iota
	passed
	skipped
	failed
)

func verdictOf(t *testing.T) verdict {
	switch {
	case t.Failed():
		return failed
	case t.Skipped():
		return skipped
	}
	return passed
}

func (v verdict) apply(t *testing.T) {
	switch v {
	case failed:
		t.FailNow()
	case skipped:
		t.SkipNow()
	}
}
