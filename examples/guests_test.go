//go:build integration

package examples_test

import (
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// inGuests runs a script beside the built examples, in emulated guests that have soft-RoCE.
func inGuests(t *testing.T, guests int, script string) string {
	output, err := execute(t, nil, "../scripts/guests", strconv.Itoa(guests), bin, "set -e\n"+script)
	require.NoError(t, err, output)
	t.Log(output)
	return output
}

func TestSolversOverRC(t *testing.T) {
	output := inGuests(t, 1, `
		export WEFT_NETWORK=rc
		./weft run -n 2 --hosts 2 ./ft -class S
		./weft run -n 2 --hosts 2 ./cg -class S
		./weft run -n 3 --hosts 3 ./halo -n 64 -steps 20`)
	assert.Equal(t, 3, strings.Count(output, "verified"))
}

// The ranks of a job are dealt to the two guests in turn. The device's counter shows what RDMA
// carried, and the kernel's what TCP did.
func TestAcrossTwoGuests(t *testing.T) {
	output := inGuests(t, 2, `
		rdma() { cat /sys/class/infiniband/rxe0/ports/1/hw_counters/sent_pkts; }
		tcp() { grep '^Tcp: [0-9]' /proc/net/snmp | cut -d ' ' -f 12; }
		port=7000
		job() {
			local name=$1 size=$2 rdma=$(rdma) tcp=$(tcp) ranks=()
			export WEFT_SIZE=$size WEFT_RENDEZVOUS=192.0.2.1:$((++port)) WEFT_TOKEN=a-token-for-the-two-guests
			for ((rank = GUEST - 1; rank < size; rank += 2)); do
				WEFT_RANK=$rank "./$name" "${@:3}" &
				ranks+=($!)
			done
			for rank in "${ranks[@]}"; do wait "$rank"; done
			echo "$name sent $(($(rdma) - rdma)) RDMA packets and $(($(tcp) - tcp)) TCP segments"
		}
		WEFT_NETWORK=rc job is 2 -class S
		export WEFT_NETWORK=tcp WEFT_OFFLOAD=software
		job hpl 2 -n 203 -nb 16 -p 1 -q 2
		job hpl 4 -n 203 -nb 16 -p 2 -q 2
		job hpl 6 -n 203 -nb 16 -p 2 -q 3`)

	// In each of 11 iterations a rank sends about half of its 2^15 keys, in packets of 1 KiB.
	const keyPackets = 11 * (1 << 14) * 4 / 1024
	assert.Regexp(t, `IS class S on 2 ranks.*verified`, output)
	for _, sent := range traffic(t, output, "is", 2) {
		assert.Greater(t, sent.rdma, keyPackets*9/10)
		assert.Less(t, sent.tcp, keyPackets/4)
	}

	// Only the executor uses RDMA here. The panels hold half of the matrix, and each guest factors about half of them.
	const panelPackets = 203 * 203 * 8 / 2 / 3 / 1024
	for _, grid := range []string{"1x2", "2x2", "2x3"} {
		assert.Regexp(t, "HPL on "+grid+" ranks.*verified", output)
	}
	for _, sent := range traffic(t, output, "hpl", 6) {
		assert.Greater(t, sent.rdma, panelPackets)
	}
}

type packets struct{ rdma, tcp int }

// traffic returns what the guests have reported of a program, which must be so many reports.
func traffic(t *testing.T, output, program string, reports int) (sent []packets) {
	for _, match := range regexp.MustCompile(program+` sent (\d+) RDMA packets and (\d+) TCP segments`).FindAllStringSubmatch(output, -1) {
		rdma, _ := strconv.Atoi(match[1])
		tcp, _ := strconv.Atoi(match[2])
		sent = append(sent, packets{rdma, tcp})
	}
	require.Len(t, sent, reports)
	return sent
}
