package conformance

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weft-hpc/weft"
	"github.com/weft-hpc/weft/wefttest"
)

func TestMain(m *testing.M) { wefttest.Main(m) }

// A setup is a way to start a job.
type setup struct {
	name                 string
	ranks, hosts, ghosts int
	env                  []string
	only                 []string // the areas on which it bears, or nil for all
}

// current is the setup of the job that this process is a rank of.
var current setup

// with returns a variant of the setup.
func (s setup) with(env ...string) setup {
	s.name, s.env = s.name+","+strings.Join(env, ","), slices.Concat(s.env, env)
	return s
}

// run starts a job, as a subtest.
func (s setup) run(t *testing.T, body func(t *testing.T, world *weft.Comm)) {
	t.Run(s.name, func(t *testing.T) {
		wefttest.Run(t, s.ranks, func(t *testing.T, world *weft.Comm) {
			current = s
			body(t, world)
		}, wefttest.Hosts(max(s.hosts, 1)), wefttest.Ghosts(s.ghosts), wefttest.Env(s.env...), wefttest.Timeout(jobLimit))
	})
}

var jobLimit = scaled(4*time.Minute, 8*time.Minute)

// A check is one rule. It runs on every rank of a communicator of its own, which has two or more.
type check struct {
	name string
	body func(t *testing.T, c *weft.Comm)
}

// runChecks goes on after a failure: closing a check's communicator frees the other ranks.
func runChecks(t *testing.T, world *weft.Comm, checks []check) {
	for _, k := range checks {
		t.Run(k.name, func(t *testing.T) {
			c := dup(t, world)
			k.body(t, c)
		})
	}
}

func area(name string, checks []check) check {
	return check{name, func(t *testing.T, c *weft.Comm) { runChecks(t, c, checks) }}
}

var areas = []check{
	area("messages", messageChecks),
	area("collectives", collectiveChecks),
	area("windows", slices.Concat(windowChecks, accessChecks, synchronisationChecks)),
	area("requests", requestChecks),
	area("schedules", scheduleChecks),
	area("operators", operatorChecks),
	area("arguments", argumentChecks),
	area("mismatches", mismatchChecks),
	area("closing", closingChecks),
	area("runtime", runtimeChecks),
	area("progress", progressChecks),
}

func TestConformance(t *testing.T) {
	for _, s := range setups {
		s.run(t, func(t *testing.T, world *weft.Comm) {
			runChecks(t, world, slices.DeleteFunc(slices.Clone(areas), func(a check) bool {
				return s.only != nil && !slices.Contains(s.only, a.name)
			}))
		})
	}
}

func dup(t *testing.T, c *weft.Comm) *weft.Comm {
	t.Helper()
	d, err := c.Dup()
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, d.Close()) })
	return d
}
