package pmi

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// connect returns a client whose launcher is serve.
func connect(t *testing.T, timeout time.Duration, serve func(io.ReadWriter)) (*Client, error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM, 0)
	require.NoError(t, err)
	go func() {
		conn := os.NewFile(uintptr(pair[0]), "launcher")
		defer conn.Close()
		serve(conn)
	}()
	c, err := Connect(pair[1], timeout)
	if err == nil {
		t.Cleanup(c.Close)
		flags, err := unix.FcntlInt(uintptr(pair[1]), unix.F_GETFD, 0)
		require.NoError(t, err)
		require.Equal(t, unix.FD_CLOEXEC, flags)
	}
	return c, err
}

func connectAll(t *testing.T, s *Server) []*Client {
	clients := make([]*Client, len(s.departures))
	for rank := range clients {
		var err error
		clients[rank], err = connect(t, time.Minute, func(conn io.ReadWriter) { s.Serve(rank, conn) })
		require.NoError(t, err)
	}
	return clients
}

func TestValuesOfAnyLengthCrossTheBarrier(t *testing.T) {
	lengths := []int{0, 1, 382, 383, 384, 385, 5000}
	value := func(rank int) []byte { return bytes.Repeat([]byte{' ', '=', '\n', byte(rank)}, 2000)[:lengths[rank]] }
	var ranks sync.WaitGroup
	for rank, c := range connectAll(t, NewServer(len(lengths))) {
		ranks.Go(func() {
			assert.NoError(t, c.Put(fmt.Sprint("key-", rank), value(rank)))
			assert.NoError(t, c.Barrier())
			for peer := range lengths {
				got, err := c.Get(fmt.Sprint("key-", peer))
				assert.NoError(t, err)
				assert.Equal(t, value(peer), got)
			}
			_, err := c.Get("absent")
			assert.ErrorContains(t, err, "no process has put absent")
			assert.NoError(t, c.Finalize(false))
		})
	}
	ranks.Wait()
}

func TestBarrierFailsWhenAProcessIsGone(t *testing.T) {
	clients := connectAll(t, NewServer(3))
	waiting := make(chan error)
	go func() { waiting <- clients[0].Barrier() }()
	clients[2].Close()
	require.EqualError(t, <-waiting, "rank 2 ended during start-up")
	require.EqualError(t, clients[1].Barrier(), "rank 2 ended during start-up")
}

func TestDepartures(t *testing.T) {
	s := NewServer(3)
	clients := connectAll(t, s)
	require.NoError(t, clients[0].Finalize(false))
	require.NoError(t, clients[1].Finalize(true))
	require.NotZero(t, s.Departure(0).Time)
	require.False(t, s.Departure(0).Failed)
	require.True(t, s.Departure(1).Failed)
	require.Zero(t, s.Departure(2))
}

// Slurm takes one read as one request, of at most 64 bytes at first and 1,024 later.
func TestRequestsFitSlurm(t *testing.T) {
	s := NewServer(1)
	var requests []string
	c, err := connect(t, time.Minute, func(conn io.ReadWriter) {
		for buf := make([]byte, 64); ; buf = make([]byte, 1024) {
			n, err := conn.Read(buf)
			if err != nil || !assert.Equal(t, n-1, bytes.IndexByte(buf, '\n')) {
				return
			}
			request, _ := parse(string(buf[:n]))
			s.mu.Lock()
			requests = append(requests, string(buf[:n]))
			s.mu.Unlock()
			fmt.Fprintln(conn, strings.ReplaceAll(s.answer(0, request), ownStore, strings.Repeat("n", 255)))
		}
	})
	require.NoError(t, err)
	require.NoError(t, c.Put(strings.Repeat("k", 48), make([]byte, 4000)))
	require.NoError(t, c.Finalize(true))
	s.mu.Lock()
	defer s.mu.Unlock()
	require.Equal(t, "cmd=init pmi_version=1 pmi_subversion=1\n", requests[0])
	require.Equal(t, "cmd=finalize\n", requests[len(requests)-1])
}

func TestBadLaunchers(t *testing.T) {
	for reply, want := range map[string]string{
		"":                             "the launcher closed the PMI connection",
		"hello\n":                      "is not a PMI line",
		"cmd=maxes\n":                  `answered "maxes" where response_to_init was due`,
		"cmd=response_to_init rc=14\n": "code 14",
		strings.Repeat("x", 2*maxLine): "longer than 4096 bytes",

		"cmd=response_to_init rc=1 msg=not just now\n": "not just now",
	} {
		_, err := connect(t, time.Minute, func(conn io.ReadWriter) {
			_, _ = readMessage(newReader(conn))
			fmt.Fprint(conn, reply)
		})
		require.ErrorContains(t, err, want)
	}
	_, err := connect(t, 10*time.Millisecond, func(conn io.ReadWriter) { _, _ = io.Copy(io.Discard, conn) })
	require.ErrorIs(t, err, os.ErrDeadlineExceeded)
}

func TestDescriptorThatIsNoSocketIsLeftAlone(t *testing.T) {
	f, err := os.Create(t.TempDir() + "/file")
	require.NoError(t, err)
	_, err = Connect(int(f.Fd()), 0)
	require.ErrorContains(t, err, "is not the launcher's socket")
	require.NoError(t, f.Close())
}

func FuzzParse(f *testing.F) {
	f.Add("cmd=get_result rc=0 msg=all is well value=a=b\n")
	f.Add("=cmd")
	f.Fuzz(func(t *testing.T, line string) {
		m, err := parse(line)
		if err != nil {
			return
		}
		var fields []string
		for key, value := range m {
			fields = append(fields, key+"="+value)
		}
		again, err := parse(strings.Join(fields, " "))
		require.NoError(t, err)
		require.Equal(t, m, again)
	})
}

func FuzzServer(f *testing.F) {
	f.Add("cmd=init pmi_version=1\ncmd=put key=a value=b\ncmd=barrier_in\ncmd=get key=a\ncmd=spawn\ncmd=finalize\n")
	f.Fuzz(func(t *testing.T, requests string) {
		var replies bytes.Buffer
		NewServer(1).Serve(0, struct {
			io.Reader
			io.Writer
		}{strings.NewReader(requests), &replies})
		require.LessOrEqual(t, strings.Count(replies.String(), "\n"), strings.Count(requests, "\n"))
		for reply := range strings.Lines(replies.String()) {
			_, err := parse(reply)
			require.NoError(t, err)
		}
	})
}
