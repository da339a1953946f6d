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

// Each guest is one rank. The device's counter shows that RDMA carried the keys, and the kernel's
// that TCP did not.
func TestAcrossTwoGuests(t *testing.T) {
	output := inGuests(t, 2, `
		export WEFT_NETWORK=rc WEFT_RANK=$((GUEST - 1)) WEFT_SIZE=2 WEFT_TOKEN=a-token-for-the-two-guests
		rdma() { cat /sys/class/infiniband/rxe0/ports/1/hw_counters/sent_pkts; }
		tcp() { grep '^Tcp: [0-9]' /proc/net/snmp | cut -d ' ' -f 12; }
		rdma=$(rdma) tcp=$(tcp)
		WEFT_RENDEZVOUS=192.0.2.1:7001 ./is -class S
		echo "sent $(($(rdma) - rdma)) RDMA packets and $(($(tcp) - tcp)) TCP segments"
		WEFT_RENDEZVOUS=192.0.2.1:7002 WEFT_OFFLOAD=software ./hpl -n 203 -nb 16 -p 1 -q 2`)
	assert.Regexp(t, `IS class S on 2 ranks.*verified`, output)
	assert.Regexp(t, `HPL on 1x2 ranks.*verified`, output)

	// In each of 11 iterations a rank sends about half of its 2^15 keys, in packets of 1 KiB.
	const packets = 11 * (1 << 14) * 4 / 1024
	counts := regexp.MustCompile(`sent (\d+) RDMA packets and (\d+) TCP segments`).FindAllStringSubmatch(output, -1)
	require.Len(t, counts, 2)
	for _, count := range counts {
		rdma, _ := strconv.Atoi(count[1])
		tcp, _ := strconv.Atoi(count[2])
		assert.Greater(t, rdma, packets*9/10)
		assert.Less(t, tcp, packets/4)
	}
}
