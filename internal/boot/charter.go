package boot

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/weft-hpc/weft/internal/config"
	"github.com/weft-hpc/weft/internal/transport"
)

// The first round. Each process sends a hello: lines that give its host and then the terms on which
// all must agree. Process 0 answers with the charter: the job's ID, the seed of its token, a byte
// that counts the machines up to two, and the host of each process.

const (
	idBytes    = 8
	seedBytes  = 32
	machinesAt = idBytes + seedBytes
)

func newHello(s config.Settings) ([]byte, error) {
	bootID, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	if err != nil {
		return nil, fmt.Errorf("identifying this host needs /proc: %w", err)
	}
	network, err := os.Readlink("/proc/self/ns/net")
	if err != nil {
		return nil, fmt.Errorf("identifying this host needs /proc: %w", err)
	}
	var forced []string
	for _, collective := range slices.Sorted(maps.Keys(s.Algorithms)) {
		forced = append(forced, collective+"="+s.Algorithms[collective])
	}
	machine := sha256.Sum256(append(bootID, network...))
	return fmt.Appendf(nil, "%x %q\nwire version %d\nWEFT_NETWORK=%s\nWEFT_GHOSTS=%d\nWEFT_OFFLOAD=%s\nWEFT_ALGORITHM=%q",
		machine[:16], s.Host, transport.WireVersion, s.Network, s.Ghosts, s.Offload, strings.Join(forced, ",")), nil
}

func drawCharter(hellos [][]byte) ([]byte, error) {
	ours := strings.Split(string(hellos[0]), "\n")
	machine, _, _ := strings.Cut(ours[0], " ")
	oneMachine := true
	numbers := map[string]int32{}
	hosts := make([]int32, len(hellos))
	for rank, hello := range hellos {
		theirs := strings.Split(string(hello), "\n")
		for i := 1; i < min(len(ours), len(theirs)); i++ {
			if theirs[i] != ours[i] {
				return nil, fmt.Errorf("rank %d has %s but rank 0 has %s: give all ranks the same build and settings",
					rank, theirs[i], ours[i])
			}
		}
		if len(theirs) != len(ours) {
			return nil, fmt.Errorf("rank %d: %w", rank, errMalformed)
		}
		if _, seen := numbers[theirs[0]]; !seen {
			numbers[theirs[0]] = int32(len(numbers))
		}
		hosts[rank] = numbers[theirs[0]]
		oneMachine = oneMachine && strings.HasPrefix(theirs[0], machine)
	}
	return newCharter(hosts, oneMachine), nil
}

func newCharter(hosts []int32, oneMachine bool) []byte {
	charter := make([]byte, machinesAt+1)
	rand.Read(charter)
	charter[machinesAt] = 2
	if oneMachine {
		charter[machinesAt] = 1
	}
	return appendHosts(charter, hosts)
}

// adopt takes on a charter. The token depends on secret, so a charter that crosses a network in
// clear does not give it away.
func (j *Job) adopt(charter []byte, secret string) (err error) {
	if len(charter) <= machinesAt {
		return errMalformed
	}
	j.ID = hex.EncodeToString(charter[:idBytes])
	j.Token = sign(secret, "token", charter[:machinesAt])
	j.OneMachine = charter[machinesAt] == 1
	j.Hosts, err = parseHosts(charter[machinesAt+1:], j.Size)
	return err
}

// sign proves knowledge of secret, for one purpose only.
func sign(secret, purpose string, message []byte) [sha256.Size]byte {
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write([]byte(purpose + "\x00"))
	mac.Write(message)
	return [sha256.Size]byte(mac.Sum(nil))
}

// appendHosts encodes a placement as blocks of (first host, hosts, processes on each). Ranks dealt
// out in blocks then take a few bytes however many they are, and in cycles a few for each cycle.
func appendHosts(b []byte, hosts []int32) []byte {
	for len(hosts) > 0 {
		first, each, count := hosts[0], leadingRun(hosts), int32(0)
		for len(hosts) > 0 && hosts[0] == first+count && leadingRun(hosts) == each {
			hosts = hosts[each:]
			count++
		}
		for _, n := range []int32{first, count, each} {
			b = binary.AppendUvarint(b, uint64(n))
		}
	}
	return b
}

func leadingRun(hosts []int32) (n int32) {
	for int(n) < len(hosts) && hosts[n] == hosts[0] {
		n++
	}
	return n
}

func parseHosts(b []byte, size int) ([]int32, error) {
	hosts := make([]int32, 0, size)
	for len(b) > 0 {
		var block [3]int
		for i := range block {
			value, n := binary.Uvarint(b)
			if n <= 0 || value > uint64(size) {
				return nil, errMalformed
			}
			block[i], b = int(value), b[n:]
		}
		first, count, each := block[0], block[1], block[2]
		if first+count > size || count*each > size-len(hosts) {
			return nil, errMalformed
		}
		for i := range count * each {
			hosts = append(hosts, int32(first+i/each))
		}
	}
	if len(hosts) != size {
		return nil, errMalformed
	}
	return hosts, nil
}
