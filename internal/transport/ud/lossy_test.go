//go:build rdma && lossy

package ud

import (
	"encoding/binary"
	"math/rand/v2"
	"os"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weft-hpc/weft/internal/transport"
	"github.com/weft-hpc/weft/internal/transport/transporttest"
)

// TestLossyLink is one side of an exchange between the two guests that scripts/test-lossy starts.
// They meet in the working directory, which they share.
func TestLossyLink(t *testing.T) {
	guest, err := strconv.Atoi(os.Getenv("GUEST"))
	require.NoError(t, err, "run this through scripts/test-lossy")
	self, peer := guest-1, 2-guest
	cardFile := func(process int) string { return "card" + strconv.Itoa(process) }

	recorder := transporttest.NewRecorder(t)
	job := transport.Job{Self: self, Size: 2, Token: [32]byte{1}, Card: func(p int) ([]byte, error) { return os.ReadFile(cardFile(p)) }}
	u, card, err := Open(job, recorder, openPort(t))
	require.NoError(t, err)
	defer u.Close()
	multicasts := map[uint64]bool{}
	group, err := u.Join(1, func(d []byte) {
		if int(d[0]) == peer {
			multicasts[binary.LittleEndian.Uint64(d[1:])] = true
		}
	})
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(cardFile(self), card, 0o600))
	require.Eventually(t, func() bool {
		b, _ := job.Card(peer)
		return len(b) == CardSize
	}, transporttest.Timeout, 10*time.Millisecond)

	until := func(done func() bool) {
		for start := time.Now(); !done(); {
			require.Empty(t, recorder.Losses)
			require.Less(t, time.Since(start), transporttest.Timeout)
			if !u.Poll() {
				time.Sleep(100 * time.Microsecond)
			}
		}
	}
	sent := randomMessages(self)
	for i, m := range sent {
		progress := 0
		until(func() (done bool) {
			progress, done = u.Send(peer, &m.Header, m.Payload, progress)
			return done
		})
		group.Send([]byte{byte(self)}, binary.LittleEndian.AppendUint64(nil, uint64(i)))
	}
	until(func() bool { return len(recorder.Messages[peer]) == len(sent) && u.Drained() })

	for i, want := range randomMessages(peer) {
		require.Equal(t, want, recorder.Messages[peer][i], "message %d", i)
	}
	t.Logf("%d datagrams, %+v; %d of %d multicasts heard", u.Stats().WorkRequests, u.endpoint.Counters(), len(multicasts), len(sent))
	require.NotZero(t, u.Stats().Retransmissions, "the link lost nothing")
	require.NotEmpty(t, multicasts)
}

func randomMessages(sender int) []transporttest.Message {
	source := rand.NewChaCha8([32]byte{byte(sender)})
	random := rand.New(source)
	messages := make([]transporttest.Message, 1000)
	for i := range messages {
		payload := make([]byte, 1+random.IntN(1<<random.IntN(17)))
		_, _ = source.Read(payload) // it cannot fail
		messages[i] = transporttest.Message{Header: transport.Header{Length: uint32(len(payload)), A: uint64(i)}, Payload: payload}
	}
	return messages
}
