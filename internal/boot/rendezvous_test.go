package boot

import (
	"bytes"
	"errors"
	"io"
	"net"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// start runs some of a trial's processes in the background.
func (tr *trial) start(from, to int) <-chan []error {
	done := make(chan []error, 1)
	go func() {
		_, errs := (&trial{places: tr.places[from:to], settings: tr.settings[from:to]}).run(publishAndLeave)
		done <- errs
	}()
	return done
}

func (tr *trial) dialHub(t *testing.T) (conn net.Conn) {
	require.Eventually(t, func() bool {
		var err error
		conn, err = net.Dial("tcp", tr.settings[0].Rendezvous)
		return err == nil
	}, time.Minute, time.Millisecond)
	t.Cleanup(func() { conn.Close() })
	return conn
}

func TestRendezvousLeavesNoSocketOpen(t *testing.T) {
	before := sockets(t)
	jobs, errs := rendezvousTrial(t, 4).run(publish)
	require.NoError(t, errors.Join(errs...))
	require.LessOrEqual(t, sockets(t), before)
	for _, j := range jobs {
		require.Equal(t, netip.MustParseAddr("127.0.0.1"), j.Route)
	}
}

func TestCallersWaitForALateHub(t *testing.T) {
	tr := rendezvousTrial(t, 3)
	callers := tr.start(1, 3)
	time.Sleep(50 * time.Millisecond)
	require.NoError(t, errors.Join(append(<-tr.start(0, 1), <-callers...)...))
}

func TestHubOutlastsStrangers(t *testing.T) {
	tr := rendezvousTrial(t, 2)
	hub := tr.start(0, 1)
	silent := tr.dialHub(t)
	for _, garbage := range []string{"GET / HTTP/1.1\r\n\r\n", "\xff\xff\xff\xff", strings.Repeat("\xff", 1<<16)} {
		_, _ = io.WriteString(tr.dialHub(t), garbage) // the hub may hang up half way
	}
	require.ErrorIs(t, respond(tr.dialHub(t), "a guess", 1, 2), errWrongToken)
	for range 2 * spareSeats {
		tr.dialHub(t)
	}
	heard, err := io.ReadAll(silent)
	require.NoError(t, err, "the oldest stranger loses its seat")
	require.LessOrEqual(t, len(heard), challengeBytes)
	require.NoError(t, errors.Join(append(<-tr.start(1, 2), <-hub...)...))
}

func TestOversizedFrameFromAMember(t *testing.T) {
	tr := rendezvousTrial(t, 2)
	hub := tr.start(0, 1)
	conn := tr.dialHub(t)
	require.NoError(t, respond(conn, tr.settings[0].Token, 1, 2))
	_, err := io.WriteString(conn, "\xff\xff\xff\xff")
	require.NoError(t, err)
	requireAllFail(t, <-hub, "over the limit")
}

func TestHandshakeHidesTheTokenAndCannotBeReplayed(t *testing.T) {
	const token = "a secret that must stay here"
	hub, caller := net.Pipe()
	var said, heard bytes.Buffer
	go func() { assert.NoError(t, respond(caller, token, 3, 7)) }()
	rank, size, err := challenge(duplex{io.TeeReader(hub, &heard), io.MultiWriter(hub, &said)}, token)
	require.NoError(t, err)
	require.Equal(t, []int{3, 7}, []int{rank, size})
	require.NotContains(t, said.String()+heard.String(), token)

	_, _, err = challenge(duplex{&heard, io.Discard}, token)
	require.ErrorIs(t, err, errWrongToken)
	require.ErrorIs(t, respond(duplex{&said, io.Discard}, token, 3, 7), errWrongToken)
}

type duplex struct {
	io.Reader
	io.Writer
}

func TestMissingRanksAreNamed(t *testing.T) {
	tr := rendezvousTrial(t, 4)
	tr.settings[0].JoinTimeout = 3 * time.Second
	tr.settings[2].Token = "another"
	errs := <-tr.start(0, 3)
	requireAllFail(t, errs[:2], "ranks 2, 3 did not reach the rendezvous within 3s (callers with another WEFT_TOKEN: 1)")
	require.ErrorIs(t, errs[2], errWrongToken)

	tr.settings[1].JoinTimeout = 100 * time.Millisecond
	requireAllFail(t, <-tr.start(1, 2), "rank 0 did not answer at "+tr.settings[1].Rendezvous)
}

func TestConflictingClaims(t *testing.T) {
	tr := rendezvousTrial(t, 3)
	tr.places[2].rank = 1
	requireAllFail(t, <-tr.start(0, 3), "two processes claim rank 1")

	tr = rendezvousTrial(t, 2)
	tr.places[1].size = 3
	requireAllFail(t, <-tr.start(0, 2), "rank 1 expects 3 processes but rank 0 expects 2")
}

func TestMemberThatDiesWhileOthersAreAwaited(t *testing.T) {
	tr := rendezvousTrial(t, 3)
	hub := tr.start(0, 1)
	conn := tr.dialHub(t)
	require.NoError(t, respond(conn, tr.settings[0].Token, 1, 3))
	conn.Close()
	requireAllFail(t, <-hub, "rank 1 ended during start-up")
}

func TestPortInOtherUse(t *testing.T) {
	tr := rendezvousTrial(t, 2)
	listener, err := net.Listen("tcp", tr.settings[0].Rendezvous)
	require.NoError(t, err)
	defer listener.Close()
	go func() {
		if conn, err := listener.Accept(); err == nil {
			_, _ = io.WriteString(conn, "220 some other service is ready\r\n")
			conn.Close()
		}
	}()
	errs := <-tr.start(0, 2)
	require.ErrorContains(t, errs[0], "needs a free port")
	require.ErrorIs(t, errs[1], errNotWeft)
}

func FuzzWire(f *testing.F) {
	f.Add([]byte(banner + strings.Repeat("x", 64)))
	f.Add(appendFrame(nil, pack(nil, errMalformed)))
	f.Fuzz(func(t *testing.T, data []byte) {
		_, _, err := challenge(duplex{bytes.NewReader(data), io.Discard}, "token")
		require.Error(t, err)
		require.Error(t, respond(duplex{bytes.NewReader(data), io.Discard}, "token", 1, 2))
		if frame, err := readFrame(bytes.NewReader(data), maxFrame); err == nil {
			require.True(t, bytes.HasPrefix(data, appendFrame(nil, frame)))
			_, _ = unpack(frame)
		}
	})
}
