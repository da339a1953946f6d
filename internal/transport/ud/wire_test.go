package ud

import (
	"net/netip"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft-hpc/weft/internal/fabric"
	"github.com/weft-hpc/weft/verbs"
)

func FuzzCard(f *testing.F) {
	good := card{fabric.Address{GID: [16]byte{1}, LID: 2, MTU: 1024}, 3, 4}.encode()
	f.Add(good)
	f.Add(good[:CardSize-1])
	f.Add(card{fabric.Address{MTU: 1024}, verbs.MulticastQueuePair, 4}.encode())
	f.Fuzz(func(t *testing.T, b []byte) {
		if c, err := parseCard(b); err == nil {
			require.Equal(t, b, c.encode())
			require.Less(t, c.queuePair, uint32(verbs.MulticastQueuePair))
		}
	})
}

func TestSizeKeepsToTheDevice(t *testing.T) {
	s := sizeFor(16384, 4096).within(verbs.DeviceAttributes{MaxQueueDepth: 100, MaxCompletions: 64})
	require.Equal(t, 64, s.sends)
	require.Equal(t, 64, s.receives)
}

func TestGroupNamesDependOnTokenAndID(t *testing.T) {
	for local, scope := range map[string]string{"192.0.2.1": "239.192.0.0/14", "2001:db8::1": "ff18::/96"} {
		labels := map[label]bool{}
		for i := range 200 {
			l, address := name([32]byte{byte(i % 2)}, uint64(i/2), netip.MustParseAddr(local))
			require.True(t, netip.MustParsePrefix(scope).Contains(address), address)
			require.True(t, isMulticast(l[:]))
			labels[l] = true
		}
		require.Len(t, labels, 200)
	}
}
