package main

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/blas/blas64"

	"github.com/weft-hpc/weft"
	"github.com/weft-hpc/weft/rma"
)

// The three matrices of C += A B.
const (
	matrixA = iota
	matrixB
	matrixC
	matrices
)

// A contraction keeps the tiles of all three matrices in one window, dealt to the ranks in turn.
type contraction struct {
	world   *weft.Comm
	tiles   *rma.Window[float64]
	tickets *rma.Window[int64] // rank 0's element numbers the tasks
}

func (p *phase) tasks() int { return p.tiles * p.tiles * p.tiles }

func (p *phase) newTile() blas64.General {
	return blas64.General{Rows: p.order, Cols: p.order, Stride: p.order, Data: make([]float64, p.order*p.order)}
}

func newContraction(world *weft.Comm, phases []*phase) (*contraction, error) {
	c, room := &contraction{world: world}, 0
	for _, p := range phases {
		_, last := c.locate(p, matrixC, p.tiles-1, p.tiles-1)
		room = max(room, last+p.order*p.order)
	}
	var err error
	if c.tiles, err = rma.Allocate[float64](world, room); err != nil {
		return nil, err
	}
	if c.tickets, err = rma.Allocate[int64](world, 1); err != nil {
		return nil, errors.Join(err, c.tiles.Close())
	}
	return c, nil
}

func (c *contraction) close() error { return errors.Join(c.tiles.Close(), c.tickets.Close()) }

// locate says where tile (i, j) of a matrix lies in the window.
func (c *contraction) locate(p *phase, matrix, i, j int) (rank, offset int) {
	number := (matrix*p.tiles+i)*p.tiles + j
	return number % c.world.Size(), number / c.world.Size() * p.order * p.order
}

// eachLocal visits this rank's tiles of a matrix.
func (c *contraction) eachLocal(p *phase, matrix int, visit func(i, j int, tile []float64)) {
	for i := range p.tiles {
		for j := range p.tiles {
			if rank, offset := c.locate(p, matrix, i, j); rank == c.world.Rank() {
				visit(i, j, c.tiles.Local()[offset:][:p.order*p.order])
			}
		}
	}
}

// run sets the matrices up, times their multiplication and checks the product.
func (c *contraction) run(p *phase) error {
	if p.mode != nil {
		if err := errors.Join(c.tiles.SetProgress(*p.mode), c.tickets.SetProgress(*p.mode)); err != nil {
			return err
		}
	}
	for matrix := range matrices {
		c.eachLocal(p, matrix, func(i, j int, tile []float64) { fill(tile, matrix, i, j) })
	}
	c.tickets.Local()[0] = 0
	if err := c.tiles.Fence(); err != nil {
		return err
	}
	start := time.Now()
	if err := c.work(p); err != nil {
		return err
	}
	if err := c.tiles.Fence(); err != nil {
		return err
	}
	p.elapsed += time.Since(start)
	if err := c.verify(p); err != nil {
		return err
	}
	return c.tiles.Fence() // rank 0 reports success only once every rank has checked its tiles
}

// work does tasks until none is left.
func (c *contraction) work(p *phase) error {
	a, b, product := p.newTile(), p.newTile(), p.newTile()
	for {
		ticket, err := c.tickets.FetchOp(1, 0, 0, weft.Sum)
		task := int(ticket)
		if err != nil || task >= p.tasks() {
			return err
		}
		i, j, k := task/p.tiles/p.tiles, task/p.tiles%p.tiles, task%p.tiles
		rankA, offsetA := c.locate(p, matrixA, i, k)
		rankB, offsetB := c.locate(p, matrixB, k, j)
		// The flush also frees product from the last task's Accumulate.
		if err := errors.Join(c.tiles.Get(a.Data, rankA, offsetA), c.tiles.Get(b.Data, rankB, offsetB), c.tiles.FlushAll()); err != nil {
			return err
		}
		p.multiply(product, a, b)
		rank, offset := c.locate(p, matrixC, i, j)
		if err := c.tiles.Accumulate(product.Data, rank, offset, weft.Sum); err != nil {
			return err
		}
	}
}

// multiply sets product to a b. Gonum spreads a large product over all of the runtime's processors,
// which leaves none for Weft's helper. A piece of order 64 stays on the calling goroutine.
func (p *phase) multiply(product, a, b blas64.General) {
	piece := p.order
	if p.serial {
		piece = 64
	}
	part := func(m blas64.General, i, j, rows, columns int) blas64.General {
		return blas64.General{Rows: rows, Cols: columns, Stride: m.Stride, Data: m.Data[i*m.Stride+j:]}
	}
	for i := 0; i < p.order; i += piece {
		for j := 0; j < p.order; j += piece {
			rows, columns := min(piece, p.order-i), min(piece, p.order-j)
			blas64.Gemm(blas.NoTrans, blas.NoTrans, 1, part(a, i, 0, rows, p.order), part(b, 0, j, p.order, columns),
				0, part(product, i, j, rows, columns))
		}
	}
}

// verify computes this rank's tiles of C again, alone.
func (c *contraction) verify(p *phase) (err error) {
	a, b, want := p.newTile(), p.newTile(), p.newTile()
	c.eachLocal(p, matrixC, func(i, j int, tile []float64) {
		fill(want.Data, matrixC, i, j)
		for k := range p.tiles {
			fill(a.Data, matrixA, i, k)
			fill(b.Data, matrixB, k, j)
			blas64.Gemm(blas.NoTrans, blas.NoTrans, 1, a, b, 1, want)
		}
		if !slices.Equal(tile, want.Data) {
			err = fmt.Errorf("tile (%d, %d) differs from the serial product", i, j)
		}
	})
	return err
}

// fill gives a tile its first values: small whole numbers, whose sums are exact in any order.
func fill(tile []float64, matrix, i, j int) {
	for e := range tile {
		tile[e] = float64(1 + (e*(matrix+2)+31*i+17*j)%251)
	}
}
