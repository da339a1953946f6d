// Command scaleout prints the most queue pairs and registered memory that any rank holds after it
// has exchanged one message with every other rank, and many with its two neighbours.
package main

import (
	"fmt"
	"log"

	"github.com/weft-hpc/weft"
	"github.com/weft-hpc/weft/nbc"
)

const neighbourRounds = 200

func main() {
	if err := weft.Run(measure); err != nil {
		log.Fatal(err)
	}
}

func measure(world *weft.Comm) error {
	rank, size := world.Rank(), world.Size()
	dst, src := make([]byte, 8), make([]byte, 8)
	shift := func(by int) error {
		_, err := weft.Sendrecv(world, dst, (rank+size-by)%size, src, (rank+by)%size, 0)
		return err
	}
	for by := 1; by < size; by++ {
		if err := shift(by); err != nil {
			return err
		}
	}
	for range neighbourRounds {
		if err := shift(1); err != nil {
			return err
		}
	}
	stats := world.Stats()
	most := []int64{int64(stats.Connections), stats.RegisteredBytes}
	if err := nbc.Allreduce(world, most, most, weft.Max).Wait(); err != nil {
		return err
	}
	if rank == 0 {
		fmt.Printf("%-6s %2d ranks: %2d queue pairs, %d KiB registered\n", stats.Transport, size, most[0], most[1]>>10)
	}
	return nil
}
