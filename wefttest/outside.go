package wefttest

import (
	"context"
	"errors"
	"fmt"
	"hash/fnv"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/weft-hpc/weft"
	"github.com/weft-hpc/weft/internal/boot"
	"github.com/weft-hpc/weft/internal/config"
	"github.com/weft-hpc/weft/internal/launch"
	"github.com/weft-hpc/weft/nbc"
)

// A sharedJob is one that an outside launcher started the test binary in. All its tests share it.
type sharedJob struct {
	world  *weft.Comm
	hosts  [][]int // the world's ranks, by host
	ghosts int

	mu     sync.Mutex
	broken error // why the processes are no longer in step
}

var outside struct {
	once sync.Once
	job  *sharedJob
}

// Main runs the tests and exits. Call it from TestMain if the test binary is to run under a
// cluster's launcher, which takes a process that exits without leaving its job to have crashed.
func Main(m *testing.M) {
	status := m.Run()
	if job := outside.job; job != nil && job.broken == nil {
		if err := job.world.Close(); err != nil {
			fmt.Fprintln(os.Stderr, "wefttest: closing the world:", err)
			status = 1
		}
	}
	os.Exit(status)
}

// outsideJob joins the job that this process was started in, the first time. Without one it is nil.
func outsideJob(settings config.Settings) *sharedJob {
	outside.once.Do(func() {
		if boot.Launched(settings) {
			outside.job = &sharedJob{ghosts: settings.Ghosts}
			outside.job.broken = outside.job.join()
		}
	})
	return outside.job
}

func (j *sharedJob) join() (err error) {
	if j.world, err = weft.Init(); err != nil {
		return err
	}
	host, err := j.world.SplitHost()
	if err != nil {
		return err
	}
	defer host.Close()
	leader, leaders := []int{j.world.Rank()}, make([]int, j.world.Size())
	if err := nbc.Bcast(host, leader, 0).Wait(); err != nil {
		return err
	}
	if err := nbc.Allgather(j.world, leaders, leader).Wait(); err != nil {
		return err
	}
	j.hosts = make([][]int, len(leaders))
	for rank, leader := range leaders {
		j.hosts[leader] = append(j.hosts[leader], rank)
	}
	j.hosts = slices.DeleteFunc(j.hosts, func(ranks []int) bool { return ranks == nil })
	return nil
}

// run is Run in every process of the job.
func (j *sharedJob) run(t *testing.T, p *plan) {
	t.Helper()
	j.mu.Lock()
	defer j.mu.Unlock()
	defer startWatchdog(p.timeout + 2*killAfter).Stop()
	var comm *weft.Comm
	members := p.place(j.hosts)
	if !p.fits(j.ghosts) {
		members = nil
	}
	if j.broken == nil {
		j.broken = j.checkStep(p.call, len(members))
	}
	if j.broken == nil && members != nil {
		key := slices.Index(members, j.world.Rank())
		comm, j.broken = j.world.Split(min(key, 0), key)
	}
	if j.broken != nil {
		t.Fatal("wefttest: ", j.broken)
	}

	defer j.conclude(t) // also after t.Fatal
	switch {
	case comm != nil:
		defer comm.Close()
		defer inBody.Store(false)
		inBody.Store(true)
		p.body(t, comm)
	case members == nil && j.world.Rank() == 0:
		t.Log("wefttest: the job cannot serve this Run, so rank 0 starts it on its own machine")
		p.launch(t).apply(t)
	}
}

// checkStep makes sure that all processes have come to the same call, and treat it alike.
func (j *sharedJob) checkStep(call string, members int) error {
	digest := fnv.New32a()
	fmt.Fprint(digest, call, members)
	extremes := []int64{int64(digest.Sum32()), -int64(digest.Sum32())}
	if err := nbc.Allreduce(j.world, extremes, extremes, weft.Max).Wait(); err != nil {
		return err
	}
	if extremes[0] != -extremes[1] {
		return fmt.Errorf("this process is at %s and some other is not: on a cluster, tests cannot be parallel or shuffled", call)
	}
	return nil
}

// conclude ends the test alike in every process.
func (j *sharedJob) conclude(t *testing.T) {
	t.Helper()
	own := verdictOf(t)
	ctx := context.Background()
	if own == failed {
		// The others may be waiting for this rank inside the body. Only its exit will free them.
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, launch.DefaultGrace)
		defer cancel()
	}
	worst := []verdict{own}
	if err := nbc.Allreduce(j.world, worst, worst, weft.Max).WaitContext(ctx); err != nil {
		j.broken = errors.Join(fmt.Errorf("the job's processes fell out of step in %s", t.Name()), err)
		t.Fatal("wefttest: ", j.broken)
	}
	// Whoever passes this barrier may exit, which can fail it elsewhere but no longer the verdict.
	_ = nbc.Barrier(j.world).Wait()
	if worst[0] == failed && own != failed {
		t.Error("wefttest: another rank failed")
	}
	worst[0].apply(t)
}

// fits reports whether processes that are already running meet the options.
func (p *plan) fits(ghosts int) bool {
	differs := func(entry string) bool {
		name, value, _ := strings.Cut(entry, "=")
		return os.Getenv(name) != value
	}
	return len(p.wrap) == 0 && len(p.mayDie) == 0 && (p.ghosts == 0 || p.ghosts == ghosts) && !slices.ContainsFunc(p.env, differs)
}

// place picks the world's ranks that run the body, in the body's order, or nil if there are too few.
func (p *plan) place(hosts [][]int) []int {
	var members []int
	if p.hosts > 0 {
		taken := make([]int, p.hosts)
		for rank := range p.ranks {
			host := p.spec(nil).Host(rank)
			if host >= len(hosts) || taken[host] == len(hosts[host]) {
				return nil
			}
			members = append(members, hosts[host][taken[host]])
			taken[host]++
		}
		return members
	}
	for depth := 0; len(members) < p.ranks; depth++ {
		before := len(members)
		for _, ranks := range hosts {
			if depth < len(ranks) && len(members) < p.ranks {
				members = append(members, ranks[depth])
			}
		}
		if len(members) == before {
			return nil
		}
	}
	slices.Sort(members)
	return members
}
