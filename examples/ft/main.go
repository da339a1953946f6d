// Ft runs the NAS Fourier transform: it solves a diffusion equation with three-dimensional FFTs,
// and moves each plane between the ranks while it transforms another.
//
//	weft run -n 2 ./ft -class A [-overlap=false]
package main

import (
	"flag"
	"fmt"
	"log"
	"math"
	"math/cmplx"
	"slices"
	"time"

	"github.com/weft-hpc/weft"
	"github.com/weft-hpc/weft/examples/internal/nas"
	"github.com/weft-hpc/weft/nbc"
)

const (
	diffusivity = 1e-6
	tolerance   = 1e-12
)

type class struct {
	name       string
	nx, ny, nz int
	checksums  []complex128 // as published, one for each step
}

var classes = map[string]class{
	"S": {"S", 64, 64, 64, []complex128{
		554.6087004964 + 484.5363331978i, 554.6385409189 + 486.5304269511i, 554.6148406171 + 488.3910722336i,
		554.5423607415 + 490.1273169046i, 554.4255039624 + 491.7475857993i, 554.2683411902 + 493.2597244941i}},
	"W": {"W", 128, 128, 32, []complex128{
		567.3612178944 + 529.3246849175i, 563.1436885271 + 528.2149986629i, 559.4024089970 + 527.0996558037i,
		556.0698047020 + 526.0027904925i, 553.0898991250 + 524.9400845633i, 550.4159734538 + 523.9212247086i}},
	"A": {"A", 256, 256, 128, []complex128{
		504.6735008193 + 511.4047905510i, 505.9412319734 + 509.8809666433i, 506.9376896287 + 509.8144042213i,
		507.7892868474 + 510.1336130759i, 508.5233095391 + 510.4914655194i, 509.1487099959 + 510.7917842803i}},
}

func main() {
	class := nas.ClassFlag(classes)
	overlap := flag.Bool("overlap", true, "transpose while transforming")
	flag.Parse()
	if err := weft.Run(func(world *weft.Comm) error { return run(world, *class, *overlap) }); err != nil {
		log.Fatal(err)
	}
}

func run(world *weft.Comm, c class, overlap bool) error {
	g := newGrid(world, c.nx, c.ny, c.nz, overlap)
	random := nas.RandomAfter(2 * g.firstZ * c.ny * c.nx)
	for i := range g.space {
		g.space[i] = complex(random.Next(), random.Next())
	}
	if err := nbc.Barrier(world).Wait(); err != nil {
		return err
	}

	start := time.Now()
	if err := g.forward(); err != nil {
		return err
	}
	initial := slices.Clone(g.spectrum)
	for i, want := range c.checksums {
		step := i + 1
		diffuse(g, initial, step)
		if err := g.inverse(); err != nil {
			return err
		}
		got, err := checksum(g)
		if err != nil {
			return err
		}
		if verified := cmplx.Abs(got-want) <= tolerance*cmplx.Abs(want); !verified {
			return fmt.Errorf("step %d: the checksum is %.10f, not %.10f", step, got, want)
		}
	}
	if world.Rank() == 0 {
		fmt.Printf("FT class %s on %d ranks: %dx%dx%d, overlap %t, %.3f s (%.3f s in the transposes' calls), verified\n",
			c.name, world.Size(), c.nx, c.ny, c.nz, overlap, time.Since(start).Seconds(), g.exposed.Seconds())
	}
	return nil
}

// diffuse sets the spectrum to what the initial one has become after so many steps.
func diffuse(g *grid, initial []complex128, steps int) {
	alongX, alongY, alongZ := decay(g.nx, steps), decay(g.ny, steps), decay(g.nz, steps)
	i := 0
	for _, z := range alongZ {
		for _, y := range alongY[g.firstY:g.endY] {
			for _, x := range alongX {
				g.spectrum[i] = initial[i] * complex(x*y*z, 0)
				i++
			}
		}
	}
}

// decay returns the factor by which each frequency of one axis has faded.
func decay(n, steps int) []float64 {
	factors := make([]float64, n)
	for i := range factors {
		k := float64(min(i, n-i))
		factors[i] = math.Exp(-4 * math.Pi * math.Pi * diffusivity * k * k * float64(steps))
	}
	return factors
}

func checksum(g *grid) (complex128, error) {
	sum := []complex128{0}
	for j := 1; j <= 1024; j++ {
		if x, y, z := j%g.nx, 3*j%g.ny, 5*j%g.nz; g.firstZ <= z && z < g.endZ {
			sum[0] += g.plane(z - g.firstZ)[y*g.nx+x]
		}
	}
	err := nbc.Allreduce(g.world, sum, sum, weft.Sum).Wait()
	return sum[0] / complex(float64(g.nx*g.ny*g.nz), 0), err
}
