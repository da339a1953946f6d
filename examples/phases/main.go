// Phases multiplies tiled matrices the way chemistry codes contract tensors: take a ticket, Get two
// tiles, multiply them, Accumulate the product. Phases with large tiles mostly compute, and their
// targets are busy; phases with small ones mostly communicate. Each wants another kind of progress.
//
//	weft run -n 2 --hosts 2 ./phases -progress adaptive
//	weft run -n 2 --hosts 2 --ghosts 1 ./phases -progress ghost,caller
package main

import (
	"errors"
	"flag"
	"fmt"
	"log"
	"strings"
	"time"

	"github.com/weft-hpc/weft"
	"github.com/weft-hpc/weft/progress"
)

// A phase multiplies two matrices of tiles×tiles tiles, each of order×order elements.
type phase struct {
	name         string
	tiles, order int
	serial       bool           // multiply on one goroutine
	mode         *progress.Mode // nil leaves the choice to WEFT_PROGRESS
	elapsed      time.Duration
}

var modes = map[string]progress.Mode{
	"adaptive": progress.Adaptive, "caller": progress.Caller, "helper": progress.Helper, "ghost": progress.Ghost,
}

func main() {
	compute, communicate := &phase{name: "compute"}, &phase{name: "communicate"}
	flag.IntVar(&compute.tiles, "large-tiles", 5, "the tiles along a side in the compute phases")
	flag.IntVar(&compute.order, "large", 192, "their order")
	flag.BoolVar(&compute.serial, "serial", false, "multiply them on one goroutine")
	flag.IntVar(&communicate.tiles, "small-tiles", 16, "the tiles along a side in the communicate phases")
	flag.IntVar(&communicate.order, "small", 8, "their order")
	rounds := flag.Int("rounds", 2, "how often the two phases alternate")
	flag.Func("progress", "the windows' `mode`: adaptive, caller, helper or ghost; or two, for the two phases (default: WEFT_PROGRESS)",
		func(text string) error {
			first, second, two := strings.Cut(text, ",")
			if !two {
				second = first
			}
			return errors.Join(compute.setMode(first), communicate.setMode(second))
		})
	flag.Parse()
	if min(compute.tiles, compute.order, communicate.tiles, communicate.order, *rounds) < 1 {
		log.Fatal("every size, and -rounds, must be at least 1")
	}
	if err := weft.Run(func(world *weft.Comm) error { return run(world, *rounds, compute, communicate) }); err != nil {
		log.Fatal(err)
	}
}

func (p *phase) setMode(name string) error {
	mode, known := modes[name]
	if !known {
		return fmt.Errorf("no mode %q", name)
	}
	p.mode = &mode
	return nil
}

func run(world *weft.Comm, rounds int, phases ...*phase) error {
	c, err := newContraction(world, phases)
	if err != nil {
		return err
	}
	defer c.close()
	for range rounds {
		for _, p := range phases {
			if err := c.run(p); err != nil {
				return fmt.Errorf("%s phase: %w", p.name, err)
			}
		}
	}
	if world.Rank() == 0 {
		for _, p := range phases {
			fmt.Printf("phases on %d ranks: %-11s %d tasks of order %d, %.3f s, verified\n",
				world.Size(), p.name, rounds*p.tasks(), p.order, p.elapsed.Seconds())
		}
	}
	return nil
}
