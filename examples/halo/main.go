// Halo spreads heat over a torus that is cut into strips. Each rank puts its edge rows into its
// neighbours' windows with a signal, and updates its inner rows while they travel. There is no
// barrier and no receive in the loop.
//
//	weft run -n 4 ./halo -n 512 -steps 200
package main

import (
	"errors"
	"flag"
	"fmt"
	"log"
	"slices"
	"time"

	"github.com/weft-hpc/weft"
	"github.com/weft-hpc/weft/examples/internal/block"
	"github.com/weft-hpc/weft/nbc"
	"github.com/weft-hpc/weft/rma"
)

func main() {
	n := flag.Int("n", 256, "the grid's rows and columns")
	steps := flag.Int("steps", 100, "how many time steps to take")
	flag.Parse()
	if err := weft.Run(func(world *weft.Comm) error { return run(world, *n, *steps) }); err != nil {
		log.Fatal(err)
	}
}

func run(world *weft.Comm, n, steps int) error {
	if n < world.Size() || steps < 1 {
		return fmt.Errorf("-n must be at least %d, for a row on each rank, and -steps at least 1", world.Size())
	}
	first, end := block.Range(n, world.Rank(), world.Size())
	start := time.Now()
	strip, err := simulate(world, initial(first, end, n), steps)
	if err != nil {
		return err
	}
	elapsed := time.Since(start)

	var whole []float64
	if world.Rank() == 0 {
		whole = make([]float64, n*n)
	}
	err = nbc.Gatherv(world, block.Split(whole, n, world.Size()), slices.Concat(strip...), 0).Wait()
	if err != nil || world.Rank() != 0 {
		return err
	}
	if !slices.Equal(whole, slices.Concat(serial(n, steps)...)) {
		return errors.New("the grid differs from the serial one")
	}
	fmt.Printf("halo on %d ranks: %dx%d, %d steps, %v a step, verified\n", world.Size(), n, n, steps, elapsed/time.Duration(steps))
	return nil
}

// simulate advances this rank's rows by so many steps.
func simulate(world *weft.Comm, rows [][]float64, steps int) ([][]float64, error) {
	n, last := len(rows[0]), len(rows)-1
	up, down := (world.Rank()+world.Size()-1)%world.Size(), (world.Rank()+1)%world.Size()

	// The window has a slot, with its own signal, for each neighbour's row in even steps and in odd
	// ones. That is enough: a neighbour needs our next row to get two steps ahead.
	halos, err := rma.Allocate[float64](world, 4*n)
	if err != nil {
		return nil, err
	}
	defer halos.Close()
	slots := slices.Collect(slices.Chunk(halos.Local(), n))

	next := newRows(len(rows), n)
	for step := range steps {
		above, below, arrivals := 2*(step%2), 2*(step%2)+1, uint64(step/2+1)
		if err := errors.Join(
			halos.PutSignal(rows[0], up, below*n, below),
			halos.PutSignal(rows[last], down, above*n, above),
		); err != nil {
			return nil, err
		}
		for i := 1; i < last; i++ {
			relax(next[i], rows[i-1], rows[i], rows[i+1])
		}
		if err := errors.Join(halos.WaitSignal(above, arrivals), halos.WaitSignal(below, arrivals)); err != nil {
			return nil, err
		}
		if last == 0 {
			relax(next[0], slots[above], rows[0], slots[below])
		} else {
			relax(next[0], slots[above], rows[0], rows[1])
			relax(next[last], rows[last-1], rows[last], slots[below])
		}
		// The next step overwrites the rows that were put.
		if err := errors.Join(halos.FlushLocal(up), halos.FlushLocal(down)); err != nil {
			return nil, err
		}
		rows, next = next, rows
	}
	return rows, nil
}

// relax sets each cell of dst to the mean of its four neighbours.
func relax(dst, above, row, below []float64) {
	left := row[len(row)-1]
	for j, cell := range row {
		right := row[0]
		if j+1 < len(row) {
			right = row[j+1]
		}
		dst[j], left = (above[j]+below[j]+left+right)/4, cell
	}
}

func serial(n, steps int) [][]float64 {
	rows, next := initial(0, n, n), newRows(n, n)
	for range steps {
		for i := range rows {
			relax(next[i], rows[(i+n-1)%n], rows[i], rows[(i+1)%n])
		}
		rows, next = next, rows
	}
	return rows
}

// initial returns the rows from first up to end of a rough pattern.
func initial(first, end, n int) [][]float64 {
	rows := newRows(end-first, n)
	for i, row := range rows {
		for j := range row {
			row[j] = float64(((first+i)*(first+i) + 7*j) % 101)
		}
	}
	return rows
}

func newRows(count, n int) [][]float64 {
	return slices.Collect(slices.Chunk(make([]float64, count*n), n))
}
