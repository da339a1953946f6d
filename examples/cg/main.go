// Cg runs the NAS conjugate gradient: it estimates an eigenvalue of a sparse matrix by inverse
// iteration, and multiplies by each rank's own columns while the rest of the vector arrives.
//
//	weft run -n 2 ./cg -class A
package main

import (
	"flag"
	"fmt"
	"log"
	"math"
	"slices"
	"time"

	"gonum.org/v1/gonum/floats"

	"github.com/weft-hpc/weft"
	"github.com/weft-hpc/weft/examples/internal/block"
	"github.com/weft-hpc/weft/examples/internal/nas"
	"github.com/weft-hpc/weft/nbc"
)

const (
	iterations = 15
	cgSteps    = 25
	tolerance  = 1e-10
)

type class struct {
	name        string
	n, nonzeros int // the matrix's order, and the entries of each vector that it is made from
	shift       float64
	zeta        float64 // the published answer
}

var classes = map[string]class{
	"S": {"S", 1400, 7, 10, 8.5971775078648},
	"W": {"W", 7000, 8, 12, 10.362595087124},
	"A": {"A", 14000, 11, 20, 17.130235054029},
}

func main() {
	class := nas.ClassFlag(classes)
	flag.Parse()
	if err := weft.Run(func(world *weft.Comm) error { return run(world, *class) }); err != nil {
		log.Fatal(err)
	}
}

func run(world *weft.Comm, c class) error {
	s := newSolver(world, c)
	x, z := slices.Repeat([]float64{1}, len(s.p)), make([]float64, len(s.p))
	if err := nbc.Barrier(world).Wait(); err != nil {
		return err
	}

	start := time.Now()
	var zeta float64
	for range iterations {
		if err := s.solve(z, x); err != nil {
			return err
		}
		dots := []float64{floats.Dot(x, z), floats.Dot(z, z)}
		if err := nbc.Allreduce(world, dots, dots, weft.Sum).Wait(); err != nil {
			return err
		}
		zeta = c.shift + 1/dots[0]
		floats.ScaleTo(x, 1/math.Sqrt(dots[1]), z)
	}
	if verified := math.Abs(zeta-c.zeta) <= tolerance*c.zeta; !verified {
		return fmt.Errorf("zeta is %.13f, not %.13f", zeta, c.zeta)
	}
	if world.Rank() == 0 {
		fmt.Printf("CG class %s on %d ranks: order %d, zeta %.12f, %.3f s, verified\n",
			c.name, world.Size(), c.n, zeta, time.Since(start).Seconds())
	}
	return nil
}

// A solver holds a rank's rows of the matrix and of the method's vectors.
type solver struct {
	world     *weft.Comm
	near, far *sparse // the columns that meet this rank's part of a vector, and the others
	p, q, r   []float64
	wholeP    []float64   // p is this rank's part of it
	partsOfP  [][]float64 // wholeP by rank
}

func newSolver(world *weft.Comm, c class) *solver {
	first, end := block.Range(c.n, world.Rank(), world.Size())
	s := &solver{world: world, q: make([]float64, end-first), r: make([]float64, end-first), wholeP: make([]float64, c.n)}
	s.p, s.partsOfP = s.wholeP[first:end], block.Split(s.wholeP, 1, world.Size())
	s.near, s.far = generate(c, first, end)
	return s
}

// solve sets z to an approximate solution of A z = x.
func (s *solver) solve(z, x []float64) error {
	clear(z)
	copy(s.r, x)
	copy(s.p, x)
	rho, err := s.dot(s.r, s.r)
	if err != nil {
		return err
	}
	for range cgSteps {
		if err := s.multiply(); err != nil {
			return err
		}
		curvature, err := s.dot(s.p, s.q)
		if err != nil {
			return err
		}
		floats.AddScaled(z, rho/curvature, s.p)
		floats.AddScaled(s.r, -rho/curvature, s.q)
		previous := rho
		if rho, err = s.dot(s.r, s.r); err != nil {
			return err
		}
		floats.Scale(rho/previous, s.p)
		floats.Add(s.p, s.r)
	}
	return nil
}

// multiply sets q to A p.
func (s *solver) multiply() error {
	gathering := nbc.Allgatherv(s.world, s.partsOfP, s.p)
	clear(s.q)
	s.near.addProduct(s.q, s.wholeP)
	if err := gathering.Wait(); err != nil {
		return err
	}
	s.far.addProduct(s.q, s.wholeP)
	return nil
}

func (s *solver) dot(a, b []float64) (float64, error) {
	sum := []float64{floats.Dot(a, b)}
	err := nbc.Allreduce(s.world, sum, sum, weft.Sum).Wait()
	return sum[0], err
}
