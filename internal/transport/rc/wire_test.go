package rc

import (
	"bytes"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
	"pgregory.net/rapid"

	"github.com/weft-hpc/weft/internal/fabric"
	"github.com/weft-hpc/weft/internal/transport"
	"github.com/weft-hpc/weft/verbs"
)

var (
	token  = [32]byte{1}
	sample = hello{
		kind: helloJoined, repeated: true, from: 3, generation: 4,
		card: card{fabric.Address{GID: [16]byte{5}, LID: 6, MTU: 1024}, 7, 8},
		end:  endpoint{9, 10, 11, 12, verbs.RemoteMemory{Address: 13 << 40, Key: 14}},
	}
)

func TestHelloIsAuthenticated(t *testing.T) {
	sealed := sample.seal(&token, 99)
	got, err := parseHello(sealed, &token, 99, 4)
	require.NoError(t, err)
	require.Equal(t, sample, got)

	_, err = parseHello(sealed, &[32]byte{2}, 99, 4)
	require.Error(t, err, "another job")
	_, err = parseHello(sealed, &token, 98, 4)
	require.Error(t, err, "another door")
	_, err = parseHello(sealed, &token, 99, 3)
	require.Error(t, err, "a process outside the job")
	for i := range sealed {
		changed := slices.Clone(sealed)
		changed[i] ^= 1
		_, err = parseHello(changed, &token, 99, 4)
		require.Error(t, err, "byte %d", i)
	}
}

// FuzzHello signs its input, so as to reach the parser behind the signature.
func FuzzHello(f *testing.F) {
	f.Add(sample.seal(&token, 0)[:helloBody])
	f.Fuzz(func(t *testing.T, body []byte) {
		if h, err := parseHello(slices.Concat(body, signature(&token, 0, body)), &token, 0, 4); err == nil {
			again, err := parseHello(h.seal(&token, 0), &token, 0, 4)
			require.NoError(t, err)
			require.Equal(t, h, again)
		}
	})
}

func FuzzFragment(f *testing.F) {
	f.Add(make([]byte, prefixSize+transport.HeaderSize), 0)
	f.Add(make([]byte, prefixSize+5), 4)
	f.Add(make([]byte, prefixSize+5), -1)
	f.Fuzz(func(t *testing.T, b []byte, remaining int) {
		var h transport.Header
		if data, left, ok := parseFragment(b, 0, remaining, &h); ok {
			require.GreaterOrEqual(t, left, 0)
			require.Equal(t, remaining+int(h.Length), left+len(data))
			require.LessOrEqual(t, left+len(data), transport.MaxPayload)
		}
	})
}

// In whatever order a write's bytes land on an old fragment, the slot opens only with all of the new one.
func TestSlotOpensOnlyWhenWhole(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		image := func(number uint32) []byte {
			b := rapid.SliceOfN(rapid.Byte(), slotOverhead+prefixSize, slotSize).Draw(t, "image")
			le.PutUint32(b[slotHead:], number)
			sealSlot(b, number)
			return b
		}
		number, slot := rapid.Uint32().Draw(t, "number"), make([]byte, slotSize)
		copy(slot, image(number-window))
		emptySlot(slot)
		want := image(number)
		order := make([]int, len(want))
		for i := range order {
			order[i] = i
		}
		for _, i := range rapid.Permutation(order).Draw(t, "order") {
			slot[i] = want[i]
			require.Equal(t, bytes.HasPrefix(slot, want), openSlot(slot, number) != nil)
		}
		require.Equal(t, want[slotHead:len(want)-4], openSlot(slot, number))
	})
}

func TestAcknowledgementsWrap(t *testing.T) {
	for _, start := range []uint32{0, countMask - 3, 1<<32 - 3} {
		c := connection{acknowledged: start, sent: start + 10}
		c.acknowledge(noticeAsk<<countBits | (start+6)&countMask)
		c.acknowledge(start + 5)  // old
		c.acknowledge(start + 11) // impossible
		require.Equal(t, start+6, c.acknowledged)
	}
}

func TestSizes(t *testing.T) {
	require.Less(t, Footprint(16_384, 64), int64(8<<20))
	require.EqualValues(t, 8*16_384, Footprint(32_768, 64)-Footprint(16_384, 64), "a peer that is never used costs one pointer")

	small := verbs.DeviceAttributes{MaxSharedQueues: 1, MaxSharedDepth: 100, MaxCompletions: 127, MaxQueueDepth: 20}
	s, err := sizesFor(1000).within(small)
	require.NoError(t, err)
	require.Equal(t, []int{127, 63, 20}, []int{s.completions(), s.receives, s.sendDepth})
	_, err = sizesFor(2).within(verbs.DeviceAttributes{})
	require.ErrorContains(t, err, "WEFT_NETWORK")
}

func TestOnlyTheHeapIsCacheable(t *testing.T) {
	mapped, err := unix.Mmap(-1, 0, 4096, unix.PROT_READ, unix.MAP_ANON|unix.MAP_PRIVATE)
	require.NoError(t, err)
	defer func() { require.NoError(t, unix.Munmap(mapped)) }()
	require.False(t, onHeap(&mapped[0]))
	require.False(t, onHeap(&token[0]))
	require.True(t, onHeap(&make([]byte, 1<<20)[12345]))
}
