package doctor

import (
	"errors"
	"net/netip"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/weft-hpc/weft/cma"
	"github.com/weft-hpc/weft/internal/config"
	"github.com/weft-hpc/weft/internal/fabric"
	"github.com/weft-hpc/weft/verbs"
)

func TestFindingsGiveTheFix(t *testing.T) {
	s := config.Default()
	port := func(state verbs.PortState, address string) Finding {
		return checkPort("card", fabric.Device{}, fabric.PortInfo{
			PortAttributes: verbs.PortAttributes{State: state, Ethernet: true, MTU: 1024, MaxMTU: 4096}, Rate: 12.5e9,
			GIDs: []verbs.GIDEntry{{GID: netip.MustParseAddr(address).As16(), Index: 3, Type: verbs.GIDRoCEv2}},
		})
	}
	for _, c := range []struct {
		finding  Finding
		severity Severity
		text     string
	}{
		{checkCMA(s, nil, "", false), OK, "allowed"},
		{checkCMA(s, nil, "1", false), OK, "Yama"},
		{checkCMA(s, nil, "2", true), OK, "allowed"},
		{checkCMA(s, nil, "2", false), Warning, "set it to 1"},
		{checkCMA(s, &cma.Refusal{Cause: cma.Seccomp, Errno: unix.EPERM}, "", false), Warning, "seccomp"},
		{checkCMA(config.Settings{}, nil, "3", false), OK, "WEFT_CMA"},
		{checkHugePages("always [madvise] never", "6.1.0-9-amd64", 4096), OK, "on request"},
		{checkHugePages("always [madvise] never", "5.15.0", 4096), Warning, "Linux 6.1"},
		{checkHugePages("[always] madvise never", "5.15.0", 4096), OK, "always"},
		{checkHugePages("", "6.8.0", 4096), Warning, "CONFIG_TRANSPARENT_HUGEPAGE"},
		{checkHugePages("", "6.8.0", 65536), OK, "64 KiB"},
		{checkDescriptors(1024), Warning, "ulimit -Hn"},
		{checkDescriptors(524288), OK, "524288"},
		{checkMemlock(64<<10, true), Warning, "memlock=-1"},
		{checkMemlock(64<<10, false), OK, "64 KiB"},
		{checkMemlock(unix.RLIM_INFINITY, true), OK, "unlimited"},
		{port(verbs.PortActive, "192.0.2.1"), OK, "RoCE, active, MTU 1024, 100 Gb/s"},
		{port(verbs.PortActive, "192.0.2.1"), OK, "GID 3: 192.0.2.1 (RoCE v2)"},
		{port(verbs.PortActive, "192.0.2.1"), OK, "Ethernet MTU of 4200"},
		{port(verbs.PortActive, "fe80::1"), Warning, "an IP address"},
		{port(verbs.PortDown, "192.0.2.1"), Warning, "check the cable"},
		{checkCounters("card", map[string]uint64{"symbol_error": 0, "sent_pkts": 9}, false), OK, "no errors among 2"},
		{checkCounters("card", map[string]uint64{"sent_pkts": 9}, true), OK, "sent_pkts = 9"},
		{checkCounters("card", map[string]uint64{"symbol_error": 4}, false), Warning, "symbol_error = 4: if it grows, check the cable"},
		{checkDevice(fabric.Device{Name: "card", Err: errors.New("no provider")}, nil, false)[0], Warning, "no provider"},
	} {
		report := Report{c.finding}
		require.Equal(t, c.severity, c.finding.Severity, "%s", report)
		require.Contains(t, report.String(), c.text)
		require.True(t, report.Healthy())
	}
}

func TestSettingsThatCannotWorkAreProblems(t *testing.T) {
	s := config.Default()
	s.Network, s.Interface = config.NetworkTCP, "lo"
	report := Examine(s, Options{})
	require.True(t, report.Healthy(), "%s", report)
	require.Contains(t, report.String(), "tcp at [127.0.0.1")

	s.Interface = "absent"
	report = Examine(s, Options{})
	require.False(t, report.Healthy())
	require.Contains(t, report.String(), "WEFT_INTERFACE=absent")

	s.Network, s.Device = config.NetworkRC, "absent"
	report = Examine(s, Options{MLX5: true})
	require.False(t, report.Healthy())
	require.Contains(t, report.String(), "WEFT_NETWORK=rc cannot start")
	require.Contains(t, report.String(), "WEFT_OFFLOAD=mlx5 cannot start")
}
