package boot

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/weft-hpc/weft/internal/config"
	"github.com/weft-hpc/weft/internal/pmi"
)

// A trial is a job whose processes are goroutines.
type trial struct {
	places   []place
	settings []config.Settings
	replies  []atomic.Int64 // from the PMI server, by rank
}

func freeAddress(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	return listener.Addr().String()
}

func rendezvousTrial(t *testing.T, size int) *trial {
	s := config.Default()
	s.Rendezvous, s.Token = freeAddress(t), "the secret of "+t.Name()
	tr := &trial{}
	for rank := range size {
		tr.places, tr.settings = append(tr.places, place{"test", rank, size, -1}), append(tr.settings, s)
	}
	return tr
}

type countingConn struct {
	io.ReadWriter
	writes *atomic.Int64
}

func (c countingConn) Write(b []byte) (int, error) {
	c.writes.Add(1)
	return c.ReadWriter.Write(b)
}

func pmiTrial(t *testing.T, size int) *trial {
	server, tr := pmi.NewServer(size), &trial{replies: make([]atomic.Int64, size)}
	for rank := range size {
		pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
		require.NoError(t, err)
		conn := os.NewFile(uintptr(pair[0]), "launcher")
		t.Cleanup(func() { conn.Close() })
		go server.Serve(rank, countingConn{conn, &tr.replies[rank]})
		tr.places, tr.settings = append(tr.places, place{"test", rank, size, pair[1]}), append(tr.settings, config.Default())
	}
	return tr
}

func onBothPaths(t *testing.T, size int, test func(*testing.T, *trial)) {
	t.Run("pmi", func(t *testing.T) { test(t, pmiTrial(t, size)) })
	t.Run("rendezvous", func(t *testing.T) { test(t, rendezvousTrial(t, size)) })
}

// run joins every process and calls then on each that succeeds. It returns their jobs and errors.
func (tr *trial) run(then func(*Job) error) ([]*Job, []error) {
	jobs, errs := make([]*Job, len(tr.places)), make([]error, len(tr.places))
	var all sync.WaitGroup
	for i, at := range tr.places {
		all.Go(func() {
			if jobs[i], errs[i] = join(tr.settings[i], at); errs[i] == nil {
				errs[i] = then(jobs[i])
			}
		})
	}
	all.Wait()
	return jobs, errs
}

func cardOf(rank int) []byte { return []byte(strings.Repeat(fmt.Sprint(rank%10), rank%4*300)) }

func publish(j *Job) error { return j.Publish(cardOf(j.Rank), nil) }

func publishAndLeave(j *Job) error { return errors.Join(publish(j), j.Leave(false)) }

// crash drops a process's connections as its death would.
func crash(j *Job) {
	if s, ok := j.peers.(*store); ok {
		s.client.Close()
	} else {
		_ = j.peers.close(false)
	}
}

func requireAllFail(t *testing.T, errs []error, text string) {
	t.Helper()
	for i, err := range errs {
		require.ErrorContains(t, err, text, "process %d", i)
	}
}

func TestProcessesAgreeAndCardsOutliveRankZero(t *testing.T) {
	onBothPaths(t, 5, func(t *testing.T, tr *trial) {
		for rank, host := range []string{"b", "a", "b", "", "a"} {
			tr.settings[rank].Host = host
		}
		jobs, errs := tr.run(func(j *Job) error {
			bits, err := j.Common(0xff &^ (1 << j.Rank))
			assert.EqualValues(t, 0xe0, bits)
			return errors.Join(err, publish(j))
		})
		require.NoError(t, errors.Join(errs...))
		crash(jobs[0])
		var readers sync.WaitGroup
		for _, j := range jobs[1:] {
			require.Equal(t, jobs[0].ID, j.ID)
			require.Equal(t, jobs[0].Token, j.Token)
			require.Equal(t, []int32{0, 1, 0, 2, 1}, j.Hosts)
			require.True(t, j.OneMachine)
			for peer := range jobs {
				readers.Go(func() {
					card, err := j.Card(peer)
					assert.NoError(t, err)
					assert.Equal(t, cardOf(peer), card)
				})
			}
		}
		readers.Wait()
		for _, j := range jobs[1:] {
			_, err := j.Card(5)
			require.ErrorContains(t, err, "no rank 5")
			require.NoError(t, j.Leave(false))
			require.NoError(t, j.Leave(false))
		}
	})
}

func TestOneFailureReachesEveryProcess(t *testing.T) {
	onBothPaths(t, 4, func(t *testing.T, tr *trial) {
		cause := errors.New("no port is up:\nsee weft doctor")
		_, errs := tr.run(func(j *Job) error {
			defer func() { assert.NoError(t, j.Leave(true)) }()
			if j.Rank >= 2 {
				return j.Publish(nil, cause)
			}
			return publish(j)
		})
		requireAllFail(t, errs, "rank 2 could not start: no port is up:\nsee weft doctor (nor could rank 3)")
		require.ErrorIs(t, errs[2], cause)
	})
}

func TestGoingBeforePublishFailsTheOthers(t *testing.T) {
	for want, goAway := range map[string]func(*Job){
		"rank %d ended during start-up":                    crash,
		"rank %d could not start: it left during start-up": func(j *Job) { _ = j.Leave(false) },
	} {
		for _, victim := range []int{0, 2} {
			onBothPaths(t, 3, func(t *testing.T, tr *trial) {
				var joined sync.WaitGroup
				joined.Add(3)
				_, errs := tr.run(func(j *Job) error {
					joined.Done()
					if j.Rank == victim {
						joined.Wait()
						goAway(j)
						return fmt.Errorf(want, victim)
					}
					return publishAndLeave(j)
				})
				requireAllFail(t, errs, fmt.Sprintf(want, victim))
			})
		}
	}
}

func TestDisagreementFailsEveryProcess(t *testing.T) {
	for name, value := range map[string]string{
		"WEFT_NETWORK": "tcp", "WEFT_GHOSTS": "1", "WEFT_OFFLOAD": "off", "WEFT_ALGORITHM": "bcast=chain",
	} {
		onBothPaths(t, 3, func(t *testing.T, tr *trial) {
			require.NoError(t, tr.settings[2].Set(name, value))
			_, errs := tr.run(publishAndLeave)
			requireAllFail(t, errs, "rank 2 has "+name)
		})
	}
}

func TestOnlyRankZeroPaysForTheSize(t *testing.T) {
	trips := func(size int) int64 {
		tr := pmiTrial(t, size)
		for rank := range size {
			tr.settings[rank].Host = fmt.Sprint(rank / 2)
		}
		_, errs := tr.run(publishAndLeave)
		require.NoError(t, errors.Join(errs...))
		return tr.replies[1].Load()
	}
	require.Equal(t, trips(2), trips(400))
}

func TestPMIWaitIsBounded(t *testing.T) {
	tr := pmiTrial(t, 2)
	tr.settings[0].JoinTimeout = time.Second
	_, err := join(tr.settings[0], tr.places[0])
	require.ErrorContains(t, err, "some rank did not arrive within 1s")
	unix.Close(tr.places[1].pmiFD)
}

func TestAloneWithNoLauncher(t *testing.T) {
	before := sockets(t)
	first, err := Join(config.Default())
	require.NoError(t, err)
	second, err := Join(config.Default())
	require.NoError(t, err)
	require.LessOrEqual(t, sockets(t), before)
	require.Equal(t, []int32{0}, first.Hosts)
	require.NotEqual(t, first.ID, second.ID)
	require.NotEqual(t, first.Token, second.Token)
	require.NoError(t, publishAndLeave(first))
	require.ErrorContains(t, second.Publish(make([]byte, maxCard+1), nil), "over the limit")
}

func sockets(t *testing.T) (n int) {
	entries, err := os.ReadDir("/proc/self/fd")
	require.NoError(t, err)
	for _, entry := range entries {
		if target, _ := os.Readlink("/proc/self/fd/" + entry.Name()); strings.HasPrefix(target, "socket:") {
			n++
		}
	}
	return n
}
