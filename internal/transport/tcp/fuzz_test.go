package tcp

import (
	"bytes"
	"net/netip"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft-hpc/weft/internal/transport"
	"github.com/weft-hpc/weft/internal/transport/transporttest"
)

func frame(stream []byte, h transport.Header, payload []byte) []byte {
	var header [transport.HeaderSize]byte
	h.Encode(header[:])
	return slices.Concat(stream, header[:], payload)
}

// FuzzStream holds that, however a stream is cut, what is delivered is exactly its whole messages.
func FuzzStream(f *testing.F) {
	stream := frame(frame(nil, transport.Header{Kind: 1}, nil), transport.Header{Length: 3, A: 9}, []byte("abc"))
	f.Add(stream, uint8(0))
	f.Add(stream[:len(stream)-1], uint8(32))
	f.Add(frame(stream, transport.Header{Length: transport.MaxPayload + 1}, nil), uint8(200))
	f.Fuzz(func(t *testing.T, stream []byte, piece uint8) {
		sink := transporttest.NewRecorder(t)
		receiver, p := &Transport{sink: sink}, &peer{}
		var err error
		for data := range slices.Chunk(stream, int(piece)+1) {
			if err = receiver.parse(p, data); err != nil {
				break
			}
		}

		var delivered []byte
		for _, m := range sink.Messages[0] {
			delivered = frame(delivered, m.Header, m.Payload)
		}
		rest, ok := bytes.CutPrefix(stream, delivered)
		require.True(t, ok)
		var next transport.Header
		if len(rest) >= transport.HeaderSize {
			next.Decode(rest)
		}
		require.Less(t, len(rest), transport.HeaderSize+int(next.Length), "a whole message was withheld")
		require.Equal(t, next.Length > transport.MaxPayload, err != nil)
	})
}

// FuzzHello holds that no change to a true hello is welcome.
func FuzzHello(f *testing.F) {
	job := transport.Job{Self: 1, Size: 3, Token: [32]byte{1}}
	genuine := hello{from: 2, to: 1, attempt: 7}
	f.Add([]byte{})
	f.Add([]byte{bannerSize: 2})
	f.Add([]byte{helloEnd - 1: 1})
	f.Fuzz(func(t *testing.T, flips []byte) {
		b, changed := genuine.encode(&job.Token), false
		for i, flip := range flips[:min(len(flips), len(b))] {
			b[i] ^= flip
			changed = changed || flip != 0
		}
		h, v := parseHello(b, &job)
		require.Equal(t, !changed, checkBanner(b) == nil && v == welcome && h == genuine)
	})
}

func FuzzCard(f *testing.F) {
	f.Add(encodeCard([]netip.Addr{loopback, netip.IPv6Loopback()}, 7))
	f.Add([]byte{1, 2})
	f.Fuzz(func(t *testing.T, card []byte) {
		places, err := parseCard(card)
		if err != nil {
			return
		}
		var addresses []netip.Addr
		for _, place := range places {
			addresses = append(addresses, place.Addr())
		}
		require.Equal(t, card, encodeCard(addresses, places[0].Port()))
		require.Len(t, likeliest(places, addresses[:1]), min(len(places), maxCandidates))
	})
}
