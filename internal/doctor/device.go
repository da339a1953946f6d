package doctor

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/weft-hpc/weft/internal/fabric"
)

const (
	checkCabling = "if it grows, check the cable and the switch port"
	checkLosses  = "if it grows, packets are being lost: check the MTU along the path and, on RoCE, flow control (PFC, ECN)"
)

// errorCounters are the counters that point to a fault in the fabric, with what to do about each.
var errorCounters = map[string]string{
	"symbol_error":                    checkCabling,
	"link_downed":                     checkCabling,
	"link_error_recovery":             checkCabling,
	"local_link_integrity_errors":     checkCabling,
	"port_rcv_errors":                 checkCabling,
	"port_xmit_discards":              checkLosses,
	"excessive_buffer_overrun_errors": checkLosses,
	"local_ack_timeout_err":           checkLosses,
	"out_of_sequence":                 checkLosses,
	"packet_seq_err":                  checkLosses,
	"out_of_seq_request":              checkLosses, // soft-RoCE's names from here on
	"rcvd_seq_err":                    checkLosses,
	"retry_exceeded_err":              checkLosses,
}

type counterReader func(device string, port int) map[string]uint64

func checkDevice(d fabric.Device, counters counterReader, allCounters bool) Report {
	if d.Err != nil {
		return Report{finding(Warning, d.Name, "unusable: %v", d.Err)}
	}
	var report Report
	for _, port := range d.Ports {
		topic := fmt.Sprintf("%s port %d", d.Name, port.Number)
		report = append(report, checkPort(topic, d, port), checkCounters(topic, counters(d.Name, port.Number), allCounters))
	}
	return report
}

func checkPort(topic string, d fabric.Device, port fabric.PortInfo) Finding {
	facts := []string{string(port.Link()), port.State.String(), fmt.Sprintf("MTU %d", port.MTU)}
	if port.Rate != 0 {
		facts = append(facts, fmt.Sprintf("%g Gb/s", float64(port.Rate)*8/1e9))
	}
	if port.LID != 0 {
		facts = append(facts, fmt.Sprintf("LID %d", port.LID))
	}
	if d.Firmware != "" {
		facts = append(facts, "firmware "+d.Firmware)
	}
	if d.Near {
		facts = append(facts, "near this process's CPUs")
	}
	f := finding(OK, topic, "%s", strings.Join(facts, ", "))

	switch best, err := port.ChooseGID(-1); {
	case err != nil:
		f.Severity, f.Text = Warning, fmt.Sprintf("%s; %v", f.Text, err)
	case !fabric.ReachOf(best).Routable():
		f.Severity, f.Text = Warning, f.Text+"; no routable RoCE v2 GID: give its network interface an IP address"
	case port.Ethernet && port.MTU < port.MaxMTU:
		// RoCE's own headers take less than this.
		const headroom = 104
		f.Details = append(f.Details, fmt.Sprintf("an Ethernet MTU of %d on every host and switch would allow %d", port.MaxMTU+headroom, port.MaxMTU))
	}
	for _, gid := range port.GIDs {
		f.Details = append(f.Details, fmt.Sprintf("GID %d: %s (%s)", gid.Index, gid.GID, gid.Type))
	}
	return f
}

func checkCounters(topic string, counters map[string]uint64, all bool) Finding {
	f := finding(OK, topic, "no errors among %d counters", len(counters))
	for _, name := range slices.Sorted(maps.Keys(counters)) {
		line := fmt.Sprintf("%s = %d", name, counters[name])
		if advice, ok := errorCounters[name]; ok && counters[name] > 0 {
			f.Severity, f.Text = Warning, "has counted errors since it was last reset"
			f.Details = append(f.Details, line+": "+advice)
		} else if all {
			f.Details = append(f.Details, line)
		}
	}
	return f
}
