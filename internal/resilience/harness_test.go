package resilience_test

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/weft-hpc/weft"
	"github.com/weft-hpc/weft/internal/core"
	"github.com/weft-hpc/weft/internal/launch"
	"github.com/weft-hpc/weft/nbc"
	"github.com/weft-hpc/weft/wefttest"
)

const (
	programVariable = "WEFT_TEST_PROGRAM"
	confineVariable = "WEFT_TEST_CONFINE"
)

// The test binary is also these programs, for the tests that watch a job from outside; and before
// anything else it takes on the restrictions that it is given, as a list of name or name=value.
var (
	programs     = map[string]func() error{}
	restrictions = map[string]func(value string) error{}
)

func TestMain(m *testing.M) {
	exitOn := func(err error) {
		if err != nil {
			fmt.Fprintln(os.Stderr, "failed:", err)
			os.Exit(1)
		}
	}
	for words := range strings.FieldsSeq(os.Getenv(confineVariable)) {
		name, value, _ := strings.Cut(words, "=")
		exitOn(restrictions[name](value))
	}
	if name := os.Getenv(programVariable); name != "" {
		exitOn(programs[name]())
		os.Exit(0)
	}
	exitOn(flag.Set("test.parallel", "6")) // the parallel tests mostly wait for a silence to be noticed
	os.Exit(m.Run())
}

// A setup is a way to connect ranks.
type setup struct {
	name          string
	hosts, ghosts int
	env           []string
	impatient     bool // it cannot tell a stopped process from a dead one
}

// hostsFor keeps a setup's character for another number of ranks.
func (s setup) hostsFor(n int) int {
	if s.hosts == ranks {
		return n
	}
	return s.hosts
}

func (s setup) run(t *testing.T, n int, body func(*testing.T, *weft.Comm), opts ...wefttest.Option) {
	t.Helper()
	wefttest.Run(t, n, body, append([]wefttest.Option{
		wefttest.Hosts(s.hostsFor(n)), wefttest.Ghosts(s.ghosts), wefttest.Env(s.env...), wefttest.Timeout(jobLimit),
	}, opts...)...)
}

func (s setup) spec(n int, program string, env ...string) launch.Spec {
	self, _ := os.Executable() // launch reports an empty name
	return launch.Spec{
		Command: []string{self}, Ranks: n, Hosts: s.hostsFor(n), Ghosts: s.ghosts, Label: true,
		Env: slices.Concat(s.env, env, []string{programVariable + "=" + program, "GORACE=atexit_sleep_ms=0"}),
	}
}

// launchJob runs a job to its end, and returns all that it printed.
func launchJob(t *testing.T, spec launch.Spec) (launch.Result, string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), jobLimit)
	defer cancel()
	var stdout, stderr bytes.Buffer
	spec.Stdout, spec.Stderr = &stdout, &stderr
	result, err := launch.Run(ctx, spec)
	output := stdout.String() + stderr.String()
	require.NoError(t, errors.Join(err, ctx.Err()), output)
	return result, output
}

// A crowd runs subtests side by side, more of them than go test would.
type crowd struct {
	t     *testing.T
	seats chan struct{}
	sync.WaitGroup
}

func newCrowd(t *testing.T, seats int) *crowd { return &crowd{t: t, seats: make(chan struct{}, seats)} }

func (c *crowd) run(name string, test func(*testing.T)) {
	c.seats <- struct{}{}
	c.Go(func() {
		defer func() { <-c.seats }()
		c.t.Run(name, test)
	})
}

func each(t *testing.T, setups []setup, test func(*testing.T, setup)) {
	c := newCrowd(t, jobsAtOnce)
	defer c.Wait()
	for _, s := range setups {
		c.run(s.name, func(t *testing.T) { test(t, s) })
	}
}

// A death is a way for a rank to go. None returns.
type death struct {
	name, cause string // the cause that survivors quote, if they can know it
	die         func(world *weft.Comm)
}

var (
	killed = death{"kill", "", func(*weft.Comm) {
		_ = unix.Kill(os.Getpid(), unix.SIGKILL)
		select {}
	}}
	fails = death{"error", "the matrix is singular", func(world *weft.Comm) {
		(*core.Comm)(world).Fail(errors.New("the matrix is singular")) // as Run does
		os.Exit(1)
	}}
)

// dieWhenReady has the victim wait for all the others to call it, and die.
func (d death) dieWhenReady(t *testing.T, world *weft.Comm, victim int) {
	t.Helper()
	const tag = 999
	if world.Rank() != victim {
		require.NoError(t, weft.Send[byte](world, nil, victim, tag))
		return
	}
	for range world.Size() - 1 {
		_, err := weft.Recv[byte](world, nil, weft.AnySource, tag)
		require.NoError(t, err)
	}
	d.die(world)
}

func requireBlames(t *testing.T, rank int, err error, what ...any) {
	t.Helper()
	var blamed *weft.RankError
	require.ErrorAs(t, err, &blamed, what...)
	require.Equal(t, rank, blamed.Rank, "%v: %v", fmt.Sprint(what...), err)
}

// must(f())(t) is f's result, which has to come with no error.
func must[T any](v T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		require.NoError(t, err)
		return v
	}
}

func errorOf[T any](_ T, err error) error { return err }

// without returns a communicator of all but one rank, which gets nil.
func without(t *testing.T, world *weft.Comm, rank int) *weft.Comm {
	t.Helper()
	color := 0
	if world.Rank() == rank {
		color = -1
	}
	return must(world.Split(color, 0))(t)
}

func barrier(t *testing.T, c *weft.Comm) {
	t.Helper()
	require.NoError(t, nbc.Barrier(c).Wait())
}

func processIDs(t *testing.T, c *weft.Comm) []int {
	t.Helper()
	pids := make([]int, c.Size())
	require.NoError(t, nbc.Allgather(c, pids, []int{os.Getpid()}).Wait())
	return pids
}

// pattern returns n numbers that depend on the seed and on their place.
func pattern(n, seed int) []int64 {
	data := make([]int64, n)
	for i := range data {
		data[i] = int64(seed)*1_000_003 + int64(i)
	}
	return data
}

func knob[T any](t *testing.T, name string, usual T, parse func(string) (T, error)) T {
	t.Helper()
	if text := os.Getenv(name); text != "" {
		return must(parse(text))(t)
	}
	return usual
}

// processNumber is for code that runs before Init.
var processNumber, _ = strconv.Atoi(os.Getenv("PMI_RANK"))

func setInterface(name string, up bool) error {
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(socket)
	request, err := unix.NewIfreq(name)
	if err == nil {
		err = unix.IoctlIfreq(socket, unix.SIOCGIFFLAGS, request)
	}
	if err != nil {
		return err
	}
	if request.SetUint16(request.Uint16() &^ unix.IFF_UP); up {
		request.SetUint16(request.Uint16() | unix.IFF_UP)
	}
	return unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, request)
}
