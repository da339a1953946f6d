package core

import (
	"bytes"
	"errors"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft-hpc/weft/internal/boot"
	"github.com/weft-hpc/weft/internal/config"
	"github.com/weft-hpc/weft/internal/host"
	"github.com/weft-hpc/weft/internal/match"
	"github.com/weft-hpc/weft/internal/sched"
	"github.com/weft-hpc/weft/internal/transport"
	"github.com/weft-hpc/weft/internal/transport/shm"
)

// void is a network that takes everything and brings nothing.
type void struct{ transport.Transport }

func (void) Traits() transport.Traits                             { return transport.Traits{EagerLimit: 64} }
func (void) Send(int, *transport.Header, []byte, int) (int, bool) { return 0, true }
func (void) Flush()                                               {}
func (void) Poll() bool                                           { return false }
func (void) Drop(int)                                             {}

// withFarPeer returns rank 0's world in a job of two hosts, whose other rank the test plays. Nothing
// runs in the background, and the test holds the engine's lock.
func withFarPeer(t *testing.T) *Comm {
	e := &Engine{
		Settings: config.Default(), Job: &boot.Job{Size: 2, Hosts: []int32{0, 1}}, quota: unreceivedLimit / 2,
		peers: make([]*peer, 2), comms: map[uint64]*Comm{}, recent: noComm,
		handshakes: map[uint32]*Op{}, offers: map[offerID]*message{},
	}
	var err error
	e.Roles, err = assignRoles(e.Job.Hosts, 0)
	require.NoError(t, err)
	e.Group, err = host.Join("", e.Job.Token, 0, []int{0}, false)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, e.Group.Close()) })
	e.Shm, err = shm.Open(e.Group, 2, (*sink)(e))
	require.NoError(t, err)
	e.Memory.Group, e.Network.Transport = e.Group, void{}
	e.Enter()
	return e.adopt(worldContext, e.newGroup(e.Roles.ranks), 0)
}

// script encodes messages for FuzzDispatch, with payloads of ones.
func script(headers ...transport.Header) (b []byte) {
	for _, h := range headers {
		b = append(b, make([]byte, transport.HeaderSize)...)
		h.Encode(b[len(b)-transport.HeaderSize:])
		b = append(b, bytes.Repeat([]byte{1}, int(h.Length))...)
	}
	return b
}

// Whatever a peer says, and however the network cuts it up, nothing panics, only the buffers of
// receives are written, and the peer's death ends every operation.
func FuzzDispatch(f *testing.F) {
	key := uint64(match.NewKey(1, 0))
	for kind := range kindGone + 2 {
		for _, flags := range []uint8{0, flagCollective, flagDetach | flagClosing} {
			f.Add(script(transport.Header{Kind: kind, Flags: flags, Length: 8, A: key}, transport.Header{Kind: kind, Flags: flags, A: 1, B: 1}), uint8(3))
			f.Add(script(transport.Header{Kind: kind, Flags: flags, A: key}), uint8(0))
		}
	}
	f.Add(script(transport.Header{Kind: kindOffer, Length: 1, A: key, B: 9}, transport.Header{Kind: kindPiece, Length: 1, A: 2}), uint8(0))
	f.Fuzz(func(t *testing.T, input []byte, cut uint8) {
		c := withFarPeer(t)
		e, memory := c.engine, make([]byte, 400)
		offered, _ := c.startSend(memory[:100], 1, 0)
		requests := []Request{
			offered.Request(),
			c.startHeld(memory[100:116], 8, match.NewKey(1, 0), IntoBuffer),
			c.startHeld(memory[116:200], 1, match.NewKey(match.Any, match.Any), IntoBuffer),
			c.startHeld(nil, 4, match.NewKey(1, 5), LookOnly),
			c.start(&Call{Kind: sched.Bcast, Root: 1, Element: 1, Bytes: 8, Dst: memory[200:208]}),
		}
		for len(input) >= transport.HeaderSize {
			var h transport.Header
			h.Decode(input)
			input = input[transport.HeaderSize:]
			payload := input[:min(int(h.Length%256), len(input))]
			input, h.Length = input[len(payload):], uint32(len(payload))
			first := min(int(cut), len(payload))
			if (*sink)(e).Begin(1, &h, payload[:first]); first < len(payload) {
				(*sink)(e).More(1, payload[first:])
			}
			e.poll()
		}
		e.lose(1, errors.New("the test is over"))
		for i, r := range requests {
			require.True(t, r.ended(), "request %d", i)
		}
		require.Zero(t, e.pending)
		require.Equal(t, make([]byte, 292), slices.Concat(memory[:100], memory[208:]))
	})
}
