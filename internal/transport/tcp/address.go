package tcp

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
)

const (
	maxAddresses  = 16 // on a card
	maxCandidates = 4  // of them that a dialler tries, sharing its patience among them
)

var loopback = netip.AddrFrom4([4]byte{127, 0, 0, 1})

// localAddress is an address of an interface that is up.
type localAddress struct {
	device  string
	address netip.Addr
}

// Addresses chooses where to listen: on loopback if the whole job is in this network namespace; else
// on the interface, address or subnet that WEFT_INTERFACE names; else at route, the local address that
// leads to the rendezvous; else at every address that other hosts might reach.
func Addresses(named string, route netip.Addr, oneMachine bool) ([]netip.Addr, error) {
	if oneMachine {
		return []netip.Addr{loopback}, nil
	}
	if route = route.Unmap(); named == "" && route.IsGlobalUnicast() {
		return []netip.Addr{route}, nil
	}
	local, err := localAddresses()
	if err != nil {
		return nil, fmt.Errorf("tcp: listing network interfaces: %w", err)
	}
	return chooseAddresses(local, named)
}

func localAddresses() ([]localAddress, error) {
	interfaces, err := net.Interfaces()
	if err != nil {
		return nil, err
	}
	var local []localAddress
	for _, device := range interfaces {
		if device.Flags&net.FlagRunning == 0 {
			continue
		}
		addresses, err := device.Addrs()
		if err != nil {
			return nil, err
		}
		for _, address := range addresses {
			if prefix, err := netip.ParsePrefix(address.String()); err == nil {
				local = append(local, localAddress{device.Name, prefix.Addr()})
			}
		}
	}
	return local, nil
}

// chooseAddresses returns addresses of one family, IPv4 if it can.
func chooseAddresses(local []localAddress, named string) ([]netip.Addr, error) {
	subnet, _ := netip.ParsePrefix(named) // otherwise it contains nothing
	address, _ := netip.ParseAddr(named)
	var v4, v6 []netip.Addr
	var all []string
	for _, l := range local {
		if l.address.Is6() && l.address.IsLinkLocalUnicast() {
			continue // it means nothing without the dialler's own interface
		}
		all = append(all, fmt.Sprintf("%s %s", l.device, l.address))
		wanted := l.device == named || l.address == address || subnet.Contains(l.address) ||
			named == "" && l.address.IsGlobalUnicast()
		if wanted && l.address.Is4() {
			v4 = append(v4, l.address)
		} else if wanted {
			v6 = append(v6, l.address)
		}
	}
	chosen := v4
	if len(v4) == 0 {
		chosen = v6
	}
	switch {
	case len(chosen) > 0:
		return chosen[:min(len(chosen), maxAddresses)], nil
	case named != "":
		return nil, fmt.Errorf("tcp: WEFT_INTERFACE=%s matches no interface, address or subnet that is up here: %q", named, all)
	default:
		return nil, fmt.Errorf("tcp: other hosts can reach none of this host's addresses, %q: bring an interface up, or set WEFT_INTERFACE", all)
	}
}

// A card is a port and then addresses of 16 bytes each.
func encodeCard(addresses []netip.Addr, port uint16) []byte {
	card := binary.LittleEndian.AppendUint16(nil, port)
	for _, address := range addresses {
		wide := address.As16()
		card = append(card, wide[:]...)
	}
	return card
}

func parseCard(card []byte) ([]netip.AddrPort, error) {
	const portSize, addressSize = 2, 16
	if count := len(card) / addressSize; len(card)%addressSize != portSize || count == 0 || count > maxAddresses {
		return nil, errors.New("its card is not one of this transport's")
	}
	var places []netip.AddrPort
	for wide := range slices.Chunk(card[portSize:], addressSize) {
		places = append(places, netip.AddrPortFrom(netip.AddrFrom16([16]byte(wide)).Unmap(), binary.LittleEndian.Uint16(card)))
	}
	return places, nil
}

// likeliest orders a peer's addresses by how long a prefix they share with one of ours. One that we
// have ourselves goes last: it is probably that of a bridge which every host has, such as Docker's.
func likeliest(theirs []netip.AddrPort, ours []netip.Addr) []netip.AddrPort {
	likeness := func(place netip.AddrPort) (bits int) {
		if slices.Contains(ours, place.Addr()) {
			return -1
		}
		for _, own := range ours {
			for netip.PrefixFrom(own, bits+1).Contains(place.Addr()) {
				bits++
			}
		}
		return bits
	}
	slices.SortStableFunc(theirs, func(a, b netip.AddrPort) int { return cmp.Compare(likeness(b), likeness(a)) })
	return theirs[:min(len(theirs), maxCandidates)]
}
