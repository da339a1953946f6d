//go:build rdma

package network

import (
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/weft-hpc/weft/internal/config"
	"github.com/weft-hpc/weft/internal/fabric"
)

func TestEveryRDMANetworkStarts(t *testing.T) {
	for _, c := range []struct {
		setting         config.Network
		name            string
		rdma, multicast bool
	}{
		{config.NetworkAuto, "rc", true, false},
		{config.NetworkRC, "rc", true, false},
		{config.NetworkUD, "ud", false, true},
		{config.NetworkHybrid, "hybrid", true, true},
	} {
		t.Run(string(c.setting), func(t *testing.T) {
			n, logged := connect(t, func() *Offering { return Offer(settings(c.setting)) })
			require.Equal(t, c.name, n.Traits().Name)
			require.Equal(t, c.rdma, n.RDMA != nil)
			require.Equal(t, c.multicast, n.Multicast != nil)
			require.NotNil(t, n.Port)
			require.Empty(t, logged)
		})
	}
}

func TestLinkLocalGIDOnlyOnRequest(t *testing.T) {
	s := settings(config.NetworkAuto)
	require.ErrorContains(t, vet(&fabric.Port{Reach: fabric.ReachLinkLocal}, s), "no routable RoCE v2 GID")
	s.GID = 0
	o := Offer(s)
	defer o.Close()
	require.NoError(t, o.fault)
}

func TestLowMemlockIsFoundBeforeAgreeing(t *testing.T) {
	port, err := fabric.Open(config.Default())
	require.NoError(t, err)
	defer port.Close()

	var limit unix.Rlimit
	require.NoError(t, unix.Getrlimit(unix.RLIMIT_MEMLOCK, &limit))
	require.NoError(t, unix.Setrlimit(unix.RLIMIT_MEMLOCK, &unix.Rlimit{Cur: 64 << 10, Max: limit.Max}))
	defer unix.Setrlimit(unix.RLIMIT_MEMLOCK, &limit) //nolint:errcheck // Raising a soft limit back cannot fail.

	// Capabilities belong to a thread, and this one ends with the test.
	runtime.LockOSThread()
	var none [2]unix.CapUserData
	require.NoError(t, unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &none[0]))

	err = vet(port, config.Default())
	require.ErrorContains(t, err, "KiB of locked memory")
	require.ErrorContains(t, err, "limited to 64 KiB")
}
