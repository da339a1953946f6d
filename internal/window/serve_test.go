package window

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft-hpc/weft/internal/config"
	"github.com/weft-hpc/weft/internal/core"
	"github.com/weft-hpc/weft/internal/kernel"
	"github.com/weft-hpc/weft/internal/transport"
)

const (
	guardBytes, windowBytes = 64, 256
	guardValue              = 0xa5
)

// guarded is a window of a one-rank job, in the middle of memory that no parcel may read or write.
type guarded struct {
	*Window
	memory []byte
}

func newGuarded(t testing.TB) guarded {
	world, err := core.Start(config.Default(), Install)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, world.Close()) })
	memory := bytes.Repeat([]byte{guardValue}, 2*guardBytes+windowBytes)
	w, err := New(world, Spec{Element: 8, Count: windowBytes / 8, Type: kernel.Int64, Memory: memory[guardBytes:][:windowBytes]})
	require.NoError(t, err)
	return guarded{w, memory}
}

// serve has the window execute a parcel that no origin has checked.
func (g guarded) serve(t *testing.T, c code, op kernel.Op, offset uint64, fetched uint32, payload []byte) error {
	g.engine.Enter()
	defer g.engine.Leave()
	h := transport.Header{
		Kind: kindParcel, Flags: uint8(c), Small: uint16(op), Context: g.comm.Context(),
		A: uint64(fetched) << 32, B: offset, Length: uint32(len(payload)),
	}
	copy(g.service.Place(0, &h), payload)
	_, _, err := g.service.execute(g.own, 0, &h, payload)
	guard := bytes.Repeat([]byte{guardValue}, guardBytes)
	require.Equal(t, guard, g.memory[:guardBytes])
	require.Equal(t, guard, g.memory[guardBytes+windowBytes:])
	return err
}

func TestTargetChecksBoundsItself(t *testing.T) {
	g, operand := newGuarded(t), make([]byte, 16)
	for offset, want := range map[uint64]error{
		0: nil, windowBytes - 16: nil,
		windowBytes - 8: errMalformed, windowBytes + 8: errMalformed, 1 << 63: errMalformed, 1<<64 - 8: errMalformed,
	} {
		require.Equal(t, want, g.serve(t, put, 0, offset, 0, operand), offset)
		require.Equal(t, want, g.serve(t, get, 0, offset, 16, nil), offset)
		require.Equal(t, want, g.serve(t, accumulate, kernel.Sum, offset, 0, operand), offset)
		require.Equal(t, want, g.serve(t, getAccumulate, kernel.Sum, offset, 16, operand), offset)
		require.Equal(t, want, g.serve(t, batch, 0, 0, 0, appendRecord(nil, record{code: put, length: 16, offset: offset}, operand)), offset)
		require.Equal(t, want, g.serve(t, batch, 0, 0, 0, listing(record{code: put, length: 16}, 0, int(offset))), offset)
		require.Equal(t, want, g.serve(t, batch, 0, 0, 32, listing(record{code: get, length: 16}, int(offset), 0)), offset)
	}
	require.Equal(t, errMalformed, g.serve(t, signal, 0, Signals, 0, nil))
}

func FuzzParcel(f *testing.F) {
	g, operand := newGuarded(f), make([]byte, 16)
	for c := put; c <= signal; c++ {
		f.Add(uint8(c), uint8(0), uint64(8), uint32(8), operand)
		f.Add(uint8(batch), uint8(0), uint64(0), uint32(16), appendRecord(nil, record{code: c, op: kernel.Sum, length: 16}, operand))
	}
	f.Fuzz(func(t *testing.T, c, op uint8, offset uint64, fetched uint32, payload []byte) {
		_ = g.serve(t, code(c), kernel.Op(op), offset, fetched, payload)
	})
}

func TestReusedMemoryStartsAsZeros(t *testing.T) {
	world, err := core.Start(config.Default(), Install)
	require.NoError(t, err)
	defer func() { require.NoError(t, world.Close()) }()
	for round := range 4 * shelfLength {
		var open []*Window
		for i := range 1 + round%(shelfLength+2) {
			w, err := New(world, Spec{Element: 1, Count: 100 + i%2, Type: kernel.Uint8, Allocate: true})
			require.NoError(t, err)
			require.Equal(t, make([]byte, w.Len(0)), w.Local())
			require.Zero(t, w.own.control.signals[0].Load())
			require.NoError(t, w.PutSignal(bytes.Repeat([]byte{1}, 100), 0, 0, 0))
			open = append(open, w)
		}
		for _, w := range open {
			require.NoError(t, w.Close())
		}
	}
}
