package resilience_test

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/weft-hpc/weft"
	"github.com/weft-hpc/weft/internal/host/confine"
	"github.com/weft-hpc/weft/internal/launch"
)

func init() {
	programs["work"] = func() error {
		return weft.Run(func(world *weft.Comm) error { return runEveryStep(world, long) })
	}
	restrictions["unprivileged"] = func(string) error { return confine.Unprivileged() }
	restrictions["descriptors"] = limit(unix.RLIMIT_NOFILE)
	restrictions["memlock"] = limit(unix.RLIMIT_MEMLOCK)
}

// limit returns a restriction whose value is a limit, or rank:limit for one rank only.
func limit(resource int) func(string) error {
	return func(value string) error {
		if rank, rest, one := strings.Cut(value, ":"); one && rank != strconv.Itoa(processNumber) {
			return nil
		} else if one {
			value = rest
		}
		n, err := strconv.ParseUint(value, 10, 64)
		return errors.Join(err, syscall.Setrlimit(resource, &syscall.Rlimit{Cur: n, Max: n}))
	}
}

// A confinement is a job on a restricted host, and what is to become of it.
type confinement struct {
	setup        setup
	restrictions string
	wrap         []string // a command to put before each rank

	warning string // the one line that the job prints, if it works
	failure string // what every rank's error says, if it does not
}

func (c confinement) launch(t *testing.T) (launch.Result, string) {
	t.Helper()
	spec := c.setup.spec(ranks, "work", confineVariable+"="+c.restrictions)
	spec.Command = slices.Concat(c.wrap, spec.Command)
	return launchJob(t, spec)
}

func (c confinement) check(t *testing.T) {
	result, output := c.launch(t)
	if c.failure != "" {
		requireAllFailWith(t, c.failure, result, output)
		return
	}
	_, failed := result.Failure()
	require.False(t, failed, output)
	if c.warning == "" {
		require.Empty(t, output)
		return
	}
	require.Equal(t, 1, strings.Count(output, "\n"), output)
	require.Regexp(t, "WARN.*"+c.warning, output)
}

// requireAllFailWith checks that each rank ended by itself, with an error that matches cure.
func requireAllFailWith(t *testing.T, cure string, result launch.Result, output string) {
	t.Helper()
	for _, exit := range result.Exits {
		require.Equal(t, 1, exit.Status(), "%v\n%s", exit, output)
		said := regexp.MustCompile(fmt.Sprintf(`(?m)^\[%d\] .*`, exit.Rank)).FindAllString(output, -1)
		require.Regexp(t, cure, strings.Join(said, "\n"), output)
	}
}

func checkAll(t *testing.T, cases map[string]confinement) {
	c := newCrowd(t, jobsAtOnce)
	defer c.Wait()
	for name, confined := range cases {
		c.run(name, confined.check)
	}
}
