package tcp

import (
	"bytes"
	"encoding/binary"
	"io"
	"math"
	"net"
	"net/netip"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/weft-hpc/weft/internal/transport"
	"github.com/weft-hpc/weft/internal/transport/transporttest"
)

func placeOf(t *testing.T, p *transporttest.Process) netip.AddrPort {
	places, err := parseCard(p.Card)
	require.NoError(t, err)
	return places[0]
}

// call connects to process 0 and writes to it.
func call(t *testing.T, w *transporttest.World, words []byte) net.Conn {
	conn, err := net.Dial("tcp", placeOf(t, w.Processes[0]).String())
	require.NoError(t, err)
	t.Cleanup(func() { conn.Close() })
	_, err = conn.Write(words)
	require.NoError(t, err)
	return conn
}

// reply runs the job until conn has given limit bytes or ended.
func reply(w *transporttest.World, conn net.Conn, limit int) []byte {
	answer := make(chan []byte, 1)
	go func() {
		b, _ := io.ReadAll(io.LimitReader(conn, int64(limit))) // a reset ends it too
		answer <- b
	}()
	w.Until("the listener has replied", func() bool { return len(answer) > 0 })
	return <-answer
}

// admit does process 1's side of the handshake by hand, and returns all that was said.
func admit(t *testing.T, w *transporttest.World) (net.Conn, []byte) {
	transcript := hello{from: 1, attempt: 1}.encode(&w.Token)
	conn := call(t, w, transcript)
	transcript = append(transcript, reply(w, conn, challengeEnd-helloEnd)...)
	require.True(t, sealed(&w.Token, transcript))
	proof := seal(&w.Token, transcript)
	_, err := conn.Write(proof)
	require.NoError(t, err)
	return conn, append(transcript, proof...)
}

func otherVersion() []byte {
	return binary.LittleEndian.AppendUint32([]byte(magic), transport.WireVersion+1)
}

func TestListenerTurnsStrangersAway(t *testing.T) {
	w := transporttest.NewWorld(t, 2, opener(shortPatience))
	for _, c := range []struct{ words, answer []byte }{
		{[]byte("GET / HTTP/1.1\r\n\r\n"), nil},
		{bytes.Repeat([]byte{0xff}, 10_000), nil},
		{otherVersion(), refusal(wrongVersion)},
		{hello{from: 1, attempt: 1}.encode(&[32]byte{}), refusal(wrongToken)},
		{hello{from: math.MaxUint32, attempt: 1}.encode(&w.Token), refusal(wrongProcess)},
		{hello{from: 0, to: 1, attempt: 1}.encode(&w.Token), refusal(wrongProcess)},
	} {
		require.Equal(t, string(c.answer), string(reply(w, call(t, w, c.words), 1000)))
	}
	require.Len(t, inner(w.Processes[0]).sockets, 1)
	w.Connect(1, 0)
}

func TestSilentStrangerTimesOut(t *testing.T) {
	w := sleepyWorld(t, 2, 100*time.Millisecond)
	call(t, w, []byte(magic))
	listener := inner(w.Processes[0])
	w.Until("the stranger is in", func() bool { return len(listener.strangers) == 1 })
	w.Until("the stranger is out", func() bool { return len(listener.sockets) == 1 })
}

// TestFloodSparesSlowPeers has one peer stall after its hello, and one before.
func TestFloodSparesSlowPeers(t *testing.T) {
	w := transporttest.NewWorld(t, 3, opener(shortPatience))
	listener := inner(w.Processes[0])
	w.Processes[1].Post(0, 8)
	w.Processes[1].Paused, w.Processes[2].Paused = true, true

	// On loopback a hello leaves at once, so the second peer's call is made by hand.
	slow := inner(w.Processes[2])
	s, err := slow.newSocket(loopback, connecting)
	require.NoError(t, err)
	p := slow.peer(0)
	slow.lookUp(p)
	p.outgoing, s.peer = s, p
	require.ErrorIs(t, unix.Connect(s.fd, sockaddr(p.candidates[0])), unix.EINPROGRESS)
	require.NoError(t, slow.await(s, unix.EPOLLOUT))
	w.Processes[2].Post(0, 8)

	for i := range 5 * maxStrangers {
		call(t, w, banner()[:i%bannerSize])
		w.Processes[0].Step()
		require.LessOrEqual(t, len(listener.sockets), maxStrangers+2)
	}
	w.Processes[1].Paused, w.Processes[2].Paused = false, false
	w.Deliver()
	require.EqualValues(t, 1, w.Processes[2].Stats().Connections)
	require.Equal(t, closed, s.role, "the flood did not displace the second peer")
}

func TestRecordedHandshakeAdmitsNobody(t *testing.T) {
	first := transporttest.NewWorld(t, 2, opener(shortPatience))
	_, transcript := admit(t, first)
	require.NotContains(t, string(transcript), string(first.Token[:8]))

	w := transporttest.NewWorld(t, 2, opener(shortPatience))
	for _, p := range w.Processes {
		inner(p).job.Token = first.Token
	}
	conn := call(t, w, append(transcript[:helloEnd:helloEnd], transcript[challengeEnd:]...))
	require.Len(t, reply(w, conn, 1000), challengeEnd-helloEnd)
	require.Zero(t, w.Processes[0].Stats().Connections)
	w.Connect(1, 0)
}

func TestOversizedLengthLosesThePeer(t *testing.T) {
	w := transporttest.NewWorld(t, 2, opener(shortPatience))
	conn, _ := admit(t, w)
	var header [transport.HeaderSize]byte
	(&transport.Header{Length: math.MaxUint32}).Encode(header[:])
	_, err := conn.Write(header[:])
	require.NoError(t, err)
	require.ErrorContains(t, w.AwaitLoss(0, 1), "over the limit")
}

// impostor listens on another loopback address at the port of process 1, and answers every hello.
func impostor(t *testing.T, w *transporttest.World, answer []byte) netip.AddrPort {
	place := netip.AddrPortFrom(loopback.Next(), placeOf(t, w.Processes[1]).Port())
	l, err := net.ListenTCP("tcp4", net.TCPAddrFromAddrPort(place))
	require.NoError(t, err)
	t.Cleanup(func() { l.Close() })
	go func() {
		for conn, err := l.Accept(); err == nil; conn, err = l.Accept() {
			_, _ = io.CopyN(io.Discard, conn, int64(helloEnd))
			_, _ = conn.Write(answer)
			conn.Close()
		}
	}()
	return place
}

func TestDiallerJudgesWhoAnswers(t *testing.T) {
	for cause, answer := range map[string][]byte{
		"other than Weft":       []byte("HTTP/1.1 400 Bad Request\r\n\r\n"),
		"has wire version":      otherVersion(),
		"another job's token":   challenge(&[32]byte{}, nil),
		"given this process up": refusal(givenUp),
		"closed the connection": nil,
	} {
		t.Run(cause, func(t *testing.T) {
			w := sleepyWorld(t, 3, transport.LossDeadline)
			place := impostor(t, w, answer)
			w.Processes[1].Card = encodeCard([]netip.Addr{place.Addr()}, place.Port())
			w.Processes[0].Post(1, 8)
			require.ErrorContains(t, w.AwaitLoss(0, 1), cause)

			w.Processes[0].Exit()
			w.Processes[1].Card = encodeCard([]netip.Addr{place.Addr(), loopback}, place.Port())
			w.Connect(2, 1) // through the second address
		})
	}
}

func TestRunningOutOfDescriptorsNamesTheCure(t *testing.T) {
	w := sleepyWorld(t, 3, shortPatience)
	w.Processes[1].Post(0, 8)

	var limit unix.Rlimit
	require.NoError(t, unix.Getrlimit(unix.RLIMIT_NOFILE, &limit))
	lowest, err := os.Open(os.DevNull)
	require.NoError(t, err)
	require.NoError(t, unix.Setrlimit(unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: uint64(lowest.Fd()), Max: limit.Max}))
	defer func() { require.NoError(t, unix.Setrlimit(unix.RLIMIT_NOFILE, &limit)) }()
	require.NoError(t, lowest.Close())

	w.Processes[2].Post(0, 8)
	require.ErrorContains(t, w.AwaitLoss(2, 0), "too many open files: "+raiseDescriptors)
	require.ErrorContains(t, w.AwaitLoss(1, 0), noDescriptors.Error())
}
