// Hpl solves a dense linear system as the High Performance Linpack does: by LU factorisation with
// partial pivoting on a P×Q grid of ranks. Each panel is factored one step ahead, and is broadcast
// during the update by the panel before it.
//
//	weft run -n 4 ./hpl -n 2000 -nb 64 -p 2 -q 2 -bcast nbc
package main

import (
	"errors"
	"flag"
	"fmt"
	"log"
	"math"
	"time"

	"github.com/weft-hpc/weft"
	"github.com/weft-hpc/weft/nbc"
)

// threshold is the scaled residual under which HPL accepts a solution.
const threshold = 16

type options struct {
	n, nb, p, q int
	bcast       string
}

func main() {
	var o options
	flag.IntVar(&o.n, "n", 1000, "the order of the system")
	flag.IntVar(&o.nb, "nb", 64, "the order of a block")
	flag.IntVar(&o.p, "p", 0, "the grid's rows (default: as square as the ranks allow)")
	flag.IntVar(&o.q, "q", 0, "the grid's columns (default: as square as the ranks allow)")
	flag.StringVar(&o.bcast, "bcast", "nbc", "the panels' broadcast: ring (blocking sends) or nbc (which WEFT_OFFLOAD can offload)")
	flag.Parse()
	if err := weft.Run(func(world *weft.Comm) error { return run(world, o) }); err != nil {
		log.Fatal(err)
	}
}

func run(world *weft.Comm, o options) error {
	if err := o.complete(world.Size()); err != nil {
		return err
	}
	m, err := newMatrix(world, o)
	if err != nil {
		return err
	}
	defer m.close()
	m.generate()
	if err := nbc.Barrier(world).Wait(); err != nil {
		return err
	}

	start := time.Now()
	waited, err := m.factor(broadcasts[o.bcast])
	if err != nil {
		return err
	}
	x, err := m.backSubstitute()
	if err != nil {
		return err
	}
	seconds := time.Since(start).Seconds()

	m.generate()
	residual, err := m.scaledResidual(x)
	if err != nil {
		return err
	}
	if math.IsNaN(residual) || residual >= threshold {
		return fmt.Errorf("the scaled residual is %g: it must be under %d", residual, threshold)
	}
	if n := float64(o.n); world.Rank() == 0 {
		fmt.Printf("HPL on %dx%d ranks: N %d, NB %d, %s broadcast, %.3f s (%.3f s in its calls), %.2f GFLOP/s, scaled residual %.4f, verified\n",
			o.p, o.q, o.n, o.nb, o.bcast, seconds, waited.Seconds(), (2*n*n*n/3+3*n*n/2)/seconds/1e9, residual)
	}
	return nil
}

// complete checks the options and chooses whatever of the grid they leave open.
func (o *options) complete(ranks int) error {
	if o.n < 1 || o.nb < 1 || o.p < 0 || o.q < 0 {
		return errors.New("-n, -nb, -p and -q must be positive")
	}
	if broadcasts[o.bcast] == nil {
		return fmt.Errorf("-bcast is %q: choose ring or nbc", o.bcast)
	}
	if o.p == 0 && o.q == 0 {
		for o.p = int(math.Sqrt(float64(ranks))); ranks%o.p != 0; {
			o.p--
		}
	}
	if o.p == 0 {
		o.p = max(ranks/o.q, 1)
	}
	if o.q == 0 {
		o.q = max(ranks/o.p, 1)
	}
	if o.p*o.q != ranks {
		return fmt.Errorf("a %dx%d grid needs %d ranks, and the job has %d", o.p, o.q, o.p*o.q, ranks)
	}
	o.nb = min(o.nb, o.n)
	return nil
}
