package mcast

import (
	"math"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestWaitingRoomKeepsOnlyNearTurns(t *testing.T) {
	const first = math.MaxUint32 - 3 // the core's turns wrap on the way
	w := waitingRoom{next: first}
	require.False(t, w.admit(datagram{turn: first - 1, data: []byte{1}}))
	data := make([]byte, 1)
	for i := range uint64(3 * lookahead) {
		data[0] = byte(i)
		require.True(t, w.admit(datagram{turn: first + i, data: data}))
	}
	for i := uint64(0); i < 3*lookahead; i += 2 { // refused collectives take turns unseen
		turn := w.reach(uint32(first + i))
		require.Equal(t, first+i, turn)
		d, ok := w.take(turn)
		require.Equal(t, i < lookahead, ok)
		if ok {
			require.Equal(t, []byte{byte(i)}, d.data)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(make([]byte, headerSize))
	f.Add([]byte("0123456789abcdefdata"))
	f.Fuzz(func(t *testing.T, b []byte) {
		d, ok := parse(b)
		require.Equal(t, len(b) > headerSize, ok)
		if ok {
			var head [headerSize]byte
			d.encodeHeader(&head)
			require.Equal(t, b, append(head[:], d.data...))
			require.True(t, new(waitingRoom).admit(d))
		}
	})
}
