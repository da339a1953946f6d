//go:build integration && !race && !rdma

package conformance

import (
	"errors"
	"slices"
	"testing"

	"github.com/weft-hpc/weft"
	"github.com/weft-hpc/weft/nbc"
	"github.com/weft-hpc/weft/rma"
)

func TestManyRanksOnOneHost(t *testing.T) {
	setup{name: "128", ranks: 128}.run(t, func(t *testing.T, world *weft.Comm) {
		for i, k := range collectives {
			for j, n := range []int{1, 600} { // whose 128 blocks are too long to go by way of the board
				k.try(t, trial{c: world, n: n, root: 37 * (i + j) % world.Size(), inPlace: placing(world, i+j), seed: j})
			}
		}
		x := trial{c: world, n: 70_000, root: 127}
		ok(t, errors.Join(x.bcast().finish(), x.reduce().finish()))
		drawTickets(t, world, window[int64](t, world, allocated, 1), 2)
	})
}

// One system call moves less than 2 GiB, and a 32-bit offset reaches no further.
func TestTransfersBeyond2GiB(t *testing.T) {
	for _, s := range []setup{pair, {name: "tcp", ranks: 2, hosts: 2, env: tcp.env}} {
		s.run(t, func(t *testing.T, world *weft.Comm) {
			buf := make([]byte, 2<<30+100)
			w, err := rma.Create(world, buf)
			ok(t, err)
			defer w.Close()
			for i, move := range []func(from, to int) error{
				func(from, to int) error {
					if world.Rank() == from {
						return weft.Send(world, buf, to, 0)
					}
					return second(weft.Recv(world, buf, from, 0))
				},
				func(from, to int) error {
					return errors.Join(w.Put(buf, choose(world.Rank() == from, to, weft.NoRank), 0), w.Fence())
				},
				func(from, _ int) error { return nbc.Bcast(world, buf, from).Wait() },
			} {
				period := pattern[byte](len(noise), i)
				for piece := range slices.Chunk(choose(world.Rank() == 0, buf, nil), len(period)) {
					copy(piece, period)
				}
				ok(t, errors.Join(w.Fence(), move(0, 1)))
				at := 0
				for piece := range slices.Chunk(choose(world.Rank() == 1, buf, nil), len(period)) {
					same(t, period[:len(piece)], piece, "transfer %d, from byte %d", i, at)
					at += len(piece)
				}
			}
		})
	}
}
