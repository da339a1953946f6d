package mlx5

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/weft-hpc/weft/offload/internal/card"
	"github.com/weft-hpc/weft/verbs"
)

type key uint32

func (k key) LocalKey() uint32 { return uint32(k) }
func (key) Close() error       { return nil }

func TestRequestVectors(t *testing.T) {
	data := make([]byte, 0x321)
	for _, c := range []struct {
		name   string
		index  uint64
		work   card.Work
		target uint32
		want   string
	}{
		{"signalled wait for the first completion", 5, card.Work{Op: card.Wait, Count: 1, Signaled: true}, 0x456,
			"0000050f 00012302 00000008 00000000 00000000 00000000 00000000 00000456"},
		{"enable of three sends", 6, card.Work{Op: card.Enable, Count: 3}, 0x789,
			"00000617 00012302 00000000 00000000 00000000 00000000 00000003 00000789"},
		{"enable of receives, wrapped", 1<<16 + 7, card.Work{Op: card.Enable, Side: card.Receives, Count: 1<<16 + 2}, 0x789,
			"00000716 00012302 00000000 00000000 00000000 00000000 00000002 00000789"},
		{"last wait before the wrap", 1<<16 - 1, card.Work{Op: card.Wait, Count: 1 << 24}, 0xabcdef,
			"00ffff0f 00012302 00000000 00000000 00000000 00000000 00ffffff 00abcdef"},
		{"first wait after the wrap", 1 << 16, card.Work{Op: card.Wait, Count: 1<<24 + 1}, 0xabcdef,
			"0000000f 00012302 00000000 00000000 00000000 00000000 00000000 00abcdef"},
		{"wait for nothing", 1, card.Work{Op: card.Wait, Signaled: true}, 0x456, "00000100 00012301 00000008"},
		{"empty send", 2, card.Work{Op: card.Send}, 0, "0000020a 00012301"},
		{"inline send", 3, card.Work{Op: card.Send, Inline: true, Data: []byte("thirteen byte")}, 0,
			"0000030a 00012303 00000000 00000000 8000000d 74686972 7465656e 20627974 65"},
		{"send", 4, card.Work{Op: card.Send, Data: data, Region: key(0xcafe), Signaled: true}, 0,
			"0000040a 00012302 00000008 00000000 00000321 0000cafe" + fmt.Sprintf("%016s", fmt.Sprintf("%p", data)[2:])},
	} {
		block := bytes.Repeat([]byte{0xff}, blockBytes)
		encodeSend(block, 0x123, c.index, &c.work, c.target)
		want := strings.ReplaceAll(c.want, " ", "")
		require.Equal(t, want+strings.Repeat("0", 2*blockBytes-len(want)), hex.EncodeToString(block), c.name)
	}
}

func TestEmptyReceiveEndsItsList(t *testing.T) {
	segment := bytes.Repeat([]byte{0xff}, segmentBytes)
	encodeBuffer(segment, &card.Work{Op: card.Receive})
	require.Equal(t, "00000000000001000000000000000000", hex.EncodeToString(segment))
}

func TestCrossChannelBits(t *testing.T) {
	for _, c := range []struct {
		field      field
		byte, mask int
	}{
		{capCrossChannel, 16 + 0x45, 0x08},
		{qpManagedReceive, 24 + 0x93, 4},
		{qpManagedSend, 24 + 0x93, 2},
		{qpMaster, 24 + 0x93, 1},
	} {
		got, want := make(command, 272), make(command, 272)
		got.set(c.field, 1)
		want[c.byte] = byte(c.mask)
		require.Equal(t, want, got)
	}
}

func TestFieldsKeepToThemselves(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		f := field{rapid.IntRange(0, 32).Draw(t, "offset"), rapid.IntRange(1, 32).Draw(t, "width")}
		before, value := rapid.Uint64().Draw(t, "before"), rapid.Uint32Range(0, 1<<f.width-1).Draw(t, "value")
		c := command(be.AppendUint64(nil, before))
		c.set(f, value)
		shift := 64 - f.offset - f.width
		require.Equal(t, before&^((1<<f.width-1)<<shift)|uint64(value)<<shift, be.Uint64(c))
		require.Equal(t, value, c.get(f))
	})
}

func FuzzEntryError(f *testing.F) {
	f.Add(byte(requesterError), byte(0x15))
	f.Add(byte(responderError), byte(0x77))
	f.Add(byte(2), byte(0x15))
	f.Fuzz(func(t *testing.T, op, syndrome byte) {
		entry := make([]byte, entryBytes)
		entry[63], entry[55] = op<<4|1, syndrome
		if err := entryError(entry); op&15 == 13 || op&15 == 14 {
			require.ErrorAs(t, err, new(verbs.Status))
			require.ErrorContains(t, err, fmt.Sprintf("syndrome %#x", syndrome))
		} else {
			require.NoError(t, err)
		}
	})
}
