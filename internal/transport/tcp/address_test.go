package tcp

import (
	"fmt"
	"net/netip"
	"testing"

	"github.com/stretchr/testify/require"
)

var ip = netip.MustParseAddr

func TestChooseAddresses(t *testing.T) {
	local := []localAddress{
		{"lo", ip("127.0.0.1")},
		{"eth0", ip("192.0.2.1")}, {"eth0", ip("2001:db8::1")}, {"eth0", ip("fe80::1")},
		{"ib0", ip("198.51.100.1")},
		{"six", ip("fe80::2")}, {"six", ip("2001:db8:1::1")},
	}
	for named, want := range map[string]string{
		"":                "[192.0.2.1 198.51.100.1]",
		"eth0":            "[192.0.2.1]",
		"six":             "[2001:db8:1::1]",
		"lo":              "[127.0.0.1]",
		"2001:db8::1":     "[2001:db8::1]",
		"198.51.100.0/24": "[198.51.100.1]",
	} {
		got, err := chooseAddresses(local, named)
		require.NoError(t, err)
		require.Equal(t, want, fmt.Sprint(got))
	}
	_, err := chooseAddresses(local, "eth1")
	require.ErrorContains(t, err, "WEFT_INTERFACE=eth1")
	require.ErrorContains(t, err, "ib0 198.51.100.1")
	_, err = chooseAddresses(local[:1], "")
	require.ErrorContains(t, err, "can reach none")
}

func TestAddresses(t *testing.T) {
	route := ip("192.0.2.1")
	for _, c := range []struct {
		named      string
		oneMachine bool
		want       netip.Addr
	}{{"", false, route}, {"127.0.0.1", false, loopback}, {"", true, loopback}, {"eth0", true, loopback}} {
		got, err := Addresses(c.named, route, c.oneMachine)
		require.NoError(t, err)
		require.Equal(t, []netip.Addr{c.want}, got)
	}

	// A host whose name resolves to loopback routes there, which is of no use to others.
	got, _ := Addresses("", ip("127.0.1.1"), false)
	for _, address := range got {
		require.False(t, address.IsLoopback())
	}
}

func TestLikeliest(t *testing.T) {
	theirs, err := parseCard(encodeCard([]netip.Addr{ip("172.17.0.1"), ip("203.0.113.2"), ip("192.0.2.2")}, 7))
	require.NoError(t, err)
	got := likeliest(theirs, []netip.Addr{ip("172.17.0.1"), ip("192.0.2.1")})
	require.Equal(t, "[192.0.2.2:7 203.0.113.2:7 172.17.0.1:7]", fmt.Sprint(got))
}
