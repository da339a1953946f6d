package tcp

import (
	"fmt"
	"net"
	"runtime"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/weft-hpc/weft/internal/transport"
)

// end is one side of a busy-polling conversation.
type end interface {
	send(count int, message []byte)
	receive(count int, into []byte)
}

// transportEnd is the least Sink that puts every message in place.
type transportEnd struct {
	*Transport
	other           int
	outgoing        transport.Header
	into, rest      []byte
	arrived, wanted int
}

func (e *transportEnd) Begin(peer int, h *transport.Header, data []byte) {
	e.rest = e.into[:h.Length]
	e.More(peer, data)
}

func (e *transportEnd) More(_ int, data []byte) {
	if len(data) > 0 && &data[0] != &e.rest[0] {
		copy(e.rest, data)
	}
	if e.rest = e.rest[len(data):]; len(e.rest) == 0 {
		e.arrived++
	}
}

func (e *transportEnd) Space(int) []byte        { return e.rest }
func (e *transportEnd) Lost(_ int, cause error) { panic(cause) }

func (e *transportEnd) send(count int, message []byte) {
	e.outgoing.Length, e.into = uint32(len(message)), message
	for range count {
		for progress, done := e.Send(e.other, &e.outgoing, message, 0); !done; {
			e.Poll()
			progress, done = e.Send(e.other, &e.outgoing, message, progress)
		}
	}
	for e.Flush(); len(e.dirty) > 0; {
		e.Poll()
	}
}

func (e *transportEnd) receive(count int, into []byte) {
	for e.into, e.wanted = into, e.wanted+count; e.arrived < e.wanted; {
		e.Poll()
	}
}

func transportEnds(b *testing.B) (ends [2]end) {
	var cards [2][]byte
	for self := range ends {
		e := &transportEnd{other: 1 - self}
		var err error
		e.Transport, cards[self], err = Open(transport.Job{Self: self, Size: 2, Card: func(p int) ([]byte, error) { return cards[p], nil }}, e)
		require.NoError(b, err)
		b.Cleanup(func() { e.Close() })
		ends[self] = e
	}
	return ends
}

// bareEnd is the yardstick: a socket with the system's defaults and TCP_NODELAY, and no framing.
type bareEnd int

func (e bareEnd) send(count int, message []byte) { e.move(count, message, send) }
func (e bareEnd) receive(count int, into []byte) { e.move(count, into, recv) }

func (e bareEnd) move(count int, b []byte, call func(int, []byte) (int, unix.Errno)) {
	for range count {
		for rest := b; len(rest) > 0; {
			n, _ := call(int(e), rest)
			rest = rest[n:]
		}
	}
}

func bareEnds(b *testing.B) (ends [2]end) {
	var config net.ListenConfig
	config.SetMultipathTCP(false)
	l, err := config.Listen(b.Context(), "tcp", "127.0.0.1:0")
	require.NoError(b, err)
	defer l.Close()
	dialled, err := net.Dial("tcp", l.Addr().String())
	require.NoError(b, err)
	accepted, err := l.Accept()
	require.NoError(b, err)
	for i, conn := range []net.Conn{dialled, accepted} {
		raw, err := conn.(*net.TCPConn).SyscallConn()
		require.NoError(b, err)
		require.NoError(b, raw.Control(func(fd uintptr) {
			outsidePoller, err := unix.Dup(int(fd))
			require.NoError(b, err)
			b.Cleanup(func() { unix.Close(outsidePoller) })
			ends[i] = bareEnd(outsidePoller)
		}))
		require.NoError(b, conn.Close())
	}
	return ends
}

// converse times b.N rounds in which one end sends count messages and the other answers with one.
func converse(b *testing.B, ends [2]end, count, size int) {
	var allowed unix.CPUSet
	require.NoError(b, unix.SchedGetaffinity(0, &allowed))
	var both sync.WaitGroup
	b.ResetTimer()
	for i, cpu := 0, 0; i < len(ends); i, cpu = i+1, cpu+1 {
		require.Greater(b, allowed.Count(), i, "each end needs a processor")
		for !allowed.IsSet(cpu) {
			cpu++
		}
		var own unix.CPUSet
		own.Set(cpu)
		both.Go(func() {
			runtime.LockOSThread() // and never unlock, so that the pinned thread ends here
			if err := unix.SchedSetaffinity(0, &own); err != nil {
				b.Error(err)
			}
			e, buffer := ends[i], make([]byte, size)
			for range b.N {
				if i == 0 {
					e.send(count, buffer)
					e.receive(1, buffer)
				} else {
					e.receive(count, buffer)
					e.send(1, buffer)
				}
			}
		})
	}
	both.Wait()
}

func benchmark(b *testing.B, count int, sizes ...int) {
	for _, size := range sizes {
		b.Run(fmt.Sprintf("%d/weft", size), func(b *testing.B) { converse(b, transportEnds(b), count, size) })
		b.Run(fmt.Sprintf("%d/bare", size), func(b *testing.B) { converse(b, bareEnds(b), count, size) })
	}
}

func BenchmarkRoundTrip(b *testing.B) { benchmark(b, 1, 8, 16<<10, 256<<10, 1<<20) }
func BenchmarkStream64(b *testing.B)  { benchmark(b, 64, 8) }
