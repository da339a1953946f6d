//go:build !rdma

package resilience_test

import (
	"encoding/binary"
	"hash/crc32"
	"math/rand/v2"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft-hpc/weft"
	"github.com/weft-hpc/weft/nbc"
)

// Numbered, checksummed messages of odd lengths go round each shared ring hundreds of times, so a slot
// that is published before it is written shows. Only a processor that reorders stores can expose a
// missing barrier: run this on real arm64, since neither amd64 nor an emulator on it does.
func TestSharedRingsSurviveWrappingAround(t *testing.T) {
	const head = 8
	lengths := [...]int{24, 56, 300, 9000}
	for n, rounds := range map[int]int{2: 20_000, 10: 1000} { // ten ranks share lanes
		t.Run(strconv.Itoa(n), func(t *testing.T) {
			shm.run(t, n, func(t *testing.T, world *weft.Comm) {
				source := rand.NewChaCha8([32]byte{byte(world.Rank())})
				random, buffer := rand.New(source), make([]byte, head+lengths[len(lengths)-1])
				write := func(number, length int) []byte {
					message := buffer[:head+length]
					_, _ = source.Read(message)
					binary.LittleEndian.PutUint32(message[4:], uint32(number))
					binary.LittleEndian.PutUint32(message, crc32.ChecksumIEEE(message[4:]))
					return message
				}
				verify := func(message []byte, number int) {
					if binary.LittleEndian.Uint32(message) != crc32.ChecksumIEEE(message[4:]) ||
						binary.LittleEndian.Uint32(message[4:]) != uint32(number) {
						t.Fatalf("message %d is damaged: %x", number, message)
					}
				}
				for round := range rounds {
					if world.Rank() != 0 {
						require.NoError(t, weft.Send(world, write(round, random.IntN(lengths[random.IntN(len(lengths))])), 0, 0))
					}
					for from := 1; from < n && world.Rank() == 0; from++ {
						verify(buffer[:must(weft.Recv(world, buffer, from, 0))(t).Count], round)
					}
				}
				for round := range rounds { // collectives have rings of their own
					message := write(round, round%lengths[round%len(lengths)])
					require.NoError(t, nbc.Bcast(world, message, round/100%n).Wait())
					verify(message, round)
				}
			})
		})
	}
}
