package fabric

import (
	"errors"
	"net/netip"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/weft-hpc/weft/internal/config"
	"github.com/weft-hpc/weft/verbs"
)

var automatic = config.Settings{GID: -1}

func gid(index int, kind verbs.GIDType, address string) verbs.GIDEntry {
	return verbs.GIDEntry{GID: netip.MustParseAddr(address).As16(), Index: index, Type: kind}
}

// roce is a card's table: each address twice, once for each version of RoCE, from some index on.
func roce(first int, addresses ...string) PortInfo {
	p := PortInfo{Rate: 100, PortAttributes: verbs.PortAttributes{State: verbs.PortActive, Ethernet: true, NeedsGID: true, MTU: 1024}}
	for i, address := range addresses {
		p.GIDs = append(p.GIDs, gid(first+2*i, verbs.GIDRoCEv1, address), gid(first+2*i+1, verbs.GIDRoCEv2, address))
	}
	return p
}

func infiniBand(state verbs.PortState, lid uint16) PortInfo {
	return PortInfo{
		Rate: 100, PortAttributes: verbs.PortAttributes{State: state, LID: lid, MTU: 4096},
		GIDs: []verbs.GIDEntry{gid(0, verbs.GIDInfiniBand, "fe80::2:c903:1:1")},
	}
}

func device(name string, ports ...PortInfo) Device {
	for i := range ports {
		ports[i].Number = i + 1
	}
	return Device{Name: name, Ports: ports}
}

func near(d Device) Device {
	d.Near = true
	return d
}

func TestChoose(t *testing.T) {
	usual, active := roce(0, "fe80::1", "192.0.2.1"), infiniBand(verbs.PortActive, 7)
	slow := usual
	slow.Rate = 10
	for _, c := range []struct {
		name      string
		devices   []Device
		settings  config.Settings
		device    string
		port, gid int
	}{
		{"routable v2", []Device{device("a", usual)}, automatic, "a", 1, 3},
		{"table with holes", []Device{device("a", roce(12, "fe80::1", "192.0.2.1"))}, automatic, "a", 1, 15},
		{"IPv4 before IPv6", []Device{device("a", roce(0, "2001:db8::1", "192.0.2.1", "192.0.2.2"))}, automatic, "a", 1, 3},
		{"IPv6 before link-local IPv4", []Device{device("a", roce(0, "169.254.0.1", "2001:db8::1"))}, automatic, "a", 1, 3},
		{"link-local at a pinch", []Device{device("a", roce(0, "fe80::1"))}, automatic, "a", 1, 1},
		{"routable before near", []Device{near(device("a", roce(0, "fe80::1"))), device("b", usual)}, automatic, "b", 1, 3},
		{"InfiniBand before RoCE", []Device{near(device("a", usual)), device("b", active)}, automatic, "b", 1, 0},
		{"nearest", []Device{device("a", active), near(device("b", active)), near(device("c", active))}, automatic, "b", 1, 0},
		{"fast before near", []Device{near(device("a", slow)), device("b", usual)}, automatic, "b", 1, 3},
		{"second port", []Device{device("a", infiniBand(verbs.PortDown, 0), active)}, automatic, "a", 2, 0},
		{"broken neighbour", []Device{{Name: "a", Err: errors.New("broken")}, device("b", usual)}, automatic, "b", 1, 3},
		{"WEFT_DEVICE", []Device{device("a", active), device("b", slow)}, config.Settings{Device: "b", GID: -1}, "b", 1, 3},
		{"WEFT_PORT", []Device{device("a", active), device("b", active, slow)}, config.Settings{Port: 2, GID: -1}, "b", 2, 3},
		{"WEFT_GID", []Device{device("a", usual)}, config.Settings{GID: 0}, "a", 1, 0},
	} {
		t.Run(c.name, func(t *testing.T) {
			got, err := Choose(c.devices, c.settings)
			require.NoError(t, err)
			require.Equal(t, []any{c.device, c.port, c.gid}, []any{got.Device.Name, got.Port.Number, got.GID.Index})
		})
	}
}

func TestRefusalsNameTheCure(t *testing.T) {
	for want, c := range map[string]struct {
		device   Device
		settings config.Settings
	}{
		"a port 1: it is down: check the cable":   {device("a", infiniBand(verbs.PortDown, 0)), automatic},
		"initializing, not active: check that a":  {device("a", infiniBand(verbs.PortInitializing, 0)), automatic},
		"no LID: check that a subnet manager":     {device("a", infiniBand(verbs.PortActive, 0)), automatic},
		"give its network interface an IP":        {device("a", roce(0)), automatic},
		"WEFT_GID=3 is none of its GID indices, ": {device("a", roce(12, "192.0.2.1")), config.Settings{GID: 3}},
		"WEFT_PORT=2, but its last port is 1":     {device("a", roce(0, "192.0.2.1")), config.Settings{Port: 2}},
		"none matches the settings":               {device("a", roce(0, "192.0.2.1")), config.Settings{Device: "b"}},
		"a: no provider":                          {Device{Name: "a", Err: errors.New("no provider")}, automatic},
	} {
		_, err := Choose([]Device{c.device}, c.settings)
		require.ErrorContains(t, err, want)
		require.NotErrorIs(t, err, ErrNoDevice)
	}
}

func TestRoute(t *testing.T) {
	open := func(p PortInfo) *Port {
		choice, err := Choose([]Device{device("a", p)}, automatic)
		require.NoError(t, err)
		return describe(choice)
	}
	a, b := open(infiniBand(verbs.PortActive, 7)), open(infiniBand(verbs.PortActive, 9))
	require.Equal(t, verbs.Address{Port: 1, LID: 9}, a.Route(b.Address))

	c, d := open(roce(4, "192.0.2.1")), open(roce(0, "192.0.2.2"))
	require.Equal(t, verbs.Address{Port: 1, GID: d.Address.GID, SourceGID: 5}, c.Route(d.Address))
	require.Equal(t, "a port 1 (RoCE, 192.0.2.1, MTU 1024)", c.String())
	require.Equal(t, 1024, a.PathMTU(c.Address))
	require.Equal(t, 1024, c.PathMTU(a.Address))
}

func TestOverlaps(t *testing.T) {
	var set unix.CPUSet
	set.Set(33)
	require.True(t, overlaps("00000002,00000000\n", &set))
	require.False(t, overlaps("fffffffd,ffffffff\n", &set))
	require.False(t, overlaps("", &set))
}

func FuzzParseAddress(f *testing.F) {
	f.Add(Address{GID: [16]byte{1, 15: 2}, LID: 3, MTU: 4096}.Append(nil))
	f.Add(make([]byte, AddressSize))
	f.Add([]byte{1})
	f.Fuzz(func(t *testing.T, b []byte) {
		if a, rest, err := ParseAddress(b); err == nil {
			require.Equal(t, b, append(a.Append(nil), rest...))
			require.Contains(t, []int{256, 512, 1024, 2048, 4096}, a.MTU)
		}
	})
}
