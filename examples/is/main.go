// Is runs the NAS integer sort: the ranks exchange keys by bucket, then rank them by counting.
//
//	weft run -n 2 ./is -class A
package main

import (
	"flag"
	"fmt"
	"log"
	"time"

	"github.com/weft-hpc/weft"
	"github.com/weft-hpc/weft/examples/internal/nas"
	"github.com/weft-hpc/weft/nbc"
)

const iterations = 10

type class struct {
	name         string
	keys, maxKey int
	probes       [5]probe
}

// A probe is a published answer: in iteration t, base + drift·t keys are below the key at index.
type probe struct{ index, base, drift int }

var classes = map[string]class{
	"S": {"S", 1 << 16, 1 << 11, [5]probe{
		{48427, 0, 1}, {17148, 18, 1}, {23627, 346, 1}, {62548, 64917, -1}, {4431, 65463, -1}}},
	"W": {"W", 1 << 20, 1 << 16, [5]probe{
		{357773, 1249 - 2, 1}, {934767, 11698 - 2, 1}, {875723, 1039987, -1}, {898999, 1043896, -1}, {404505, 1048018, -1}}},
	"A": {"A", 1 << 23, 1 << 19, [5]probe{
		{2112377, 104 - 1, 1}, {662041, 17523 - 1, 1}, {5336171, 123928 - 1, 1}, {3642833, 8288932 + 1, -1}, {4250760, 8388264 + 1, -1}}},
}

func main() {
	class := nas.ClassFlag(classes)
	flag.Parse()
	if err := weft.Run(func(world *weft.Comm) error { return run(world, *class) }); err != nil {
		log.Fatal(err)
	}
}

func run(world *weft.Comm, c class) error {
	s := newSorter(world, c)
	if err := s.iterate(1); err != nil { // untimed, as the benchmark prescribes
		return err
	}
	if err := nbc.Barrier(world).Wait(); err != nil {
		return err
	}
	start := time.Now()
	for t := 1; t <= iterations; t++ {
		if err := s.iterate(t); err != nil {
			return err
		}
	}
	if err := nbc.Barrier(world).Wait(); err != nil {
		return err
	}
	seconds := time.Since(start).Seconds()
	if err := s.verifyOrder(); err != nil {
		return err
	}
	if world.Rank() == 0 {
		fmt.Printf("IS class %s on %d ranks: %d keys, %.3f s, %.1f Mkeys/s, verified\n",
			c.name, world.Size(), c.keys, seconds, iterations*float64(c.keys)/seconds/1e6)
	}
	return nil
}
