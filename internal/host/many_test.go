// So many processes need too much memory under the race detector, and in a guest.

//go:build !race && !rdma

package host

import (
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// The limit is the least that the error advises, and so also holds back the descriptors in flight.
func TestManyProcesses(t *testing.T) {
	const members = 256
	reports, _ := runJob(t, members, func(r *role) {
		r.Unprivileged, r.Limits = true, map[int]uint64{unix.RLIMIT_NOFILE: 4*members + 64}
	})
	for _, found := range reports {
		require.Empty(t, found.Failure)
		require.True(t, found.CMA, found.Refusal)
	}
}
