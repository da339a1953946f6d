//go:build !rdma

package hybrid

import (
	"testing"
	"unsafe"

	"github.com/stretchr/testify/require"

	"github.com/weft-hpc/weft/internal/transport/rc"
	"github.com/weft-hpc/weft/internal/transport/ud"
)

// footprint bounds the bytes that the transport holds in a job of so many processes behind so many
// ports, once it has exchanged messages with every one of them and has all the links that it may.
func footprint(processes, ports, mtu int) int64 {
	// RC remembers each peer that it was ever connected to, and the list of those changing may double.
	const rcRecord, listEntry = 160, 16
	connections := min(processes, defaultPolicy.links+defaultPolicy.strays)
	own := processes*(int(unsafe.Sizeof(peer{}))+rcRecord+listEntry) + connections*4*int(unsafe.Sizeof(link{}))
	return ud.Memory(processes, ports, mtu) + rc.Footprint(processes, connections) + int64(own)
}

func TestMemoryAt16384Ranks(t *testing.T) {
	const ranks, mtu = 16384, 4096
	for _, perPort := range []int{128, 16, 4, 2, 1} {
		t.Logf("%3d ranks to a port: %.1f MiB", perPort, float64(footprint(ranks, ranks/perPort, mtu))/(1<<20))
	}
	require.Less(t, footprint(ranks, ranks/4, mtu), int64(32<<20))
}
