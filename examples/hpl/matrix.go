package main

import (
	"errors"

	"gonum.org/v1/gonum/blas/blas64"

	"github.com/weft-hpc/weft"
)

// A cyclic deals the indices of one dimension to the ranks of comm, in blocks of nb.
type cyclic struct {
	comm *weft.Comm
	nb   int
}

func (c cyclic) owner(index int) int { return index / c.nb % c.comm.Size() }

func (c cyclic) owns(index int) bool { return c.owner(index) == c.comm.Rank() }

// local counts this rank's indices below index. For one that it owns, that is its local index.
func (c cyclic) local(index int) int {
	cycle := c.nb * c.comm.Size()
	return index/cycle*c.nb + min(max(index%cycle-c.comm.Rank()*c.nb, 0), c.nb)
}

func (c cyclic) global(local int) int {
	return (local/c.nb*c.comm.Size()+c.comm.Rank())*c.nb + local%c.nb
}

// A matrix is one rank's blocks of [A b], which has n rows and n+1 columns.
type matrix struct {
	world   *weft.Comm
	n, nb   int
	rows    cyclic // over the ranks in this rank's column of the grid
	columns cyclic // over the ranks in its row
	blas64.General

	moving, u []float64 // room for swapRows
}

func newMatrix(world *weft.Comm, o options) (*matrix, error) {
	gridRow, gridColumn := world.Rank()/o.q, world.Rank()%o.q
	down, err := world.Split(gridColumn, gridRow)
	if err != nil {
		return nil, err
	}
	across, err := world.Split(gridRow, gridColumn)
	if err != nil {
		return nil, errors.Join(err, down.Close())
	}
	m := &matrix{world: world, n: o.n, nb: o.nb, rows: cyclic{down, o.nb}, columns: cyclic{across, o.nb}}
	height, width := m.rows.local(o.n), m.columns.local(o.n+1)
	m.General = dense(make([]float64, height*width), height, width)
	m.moving, m.u = make([]float64, 2*o.nb*width), make([]float64, o.nb*width)
	return m, nil
}

func (m *matrix) close() error { return errors.Join(m.rows.comm.Close(), m.columns.comm.Close()) }

// dense lays a matrix over the start of data.
func dense(data []float64, height, width int) blas64.General {
	return blas64.General{Rows: height, Cols: width, Stride: max(width, 1), Data: data[:height*width]}
}

// view returns the part of a that has its corner at row i and column j.
func view(a blas64.General, i, j, height, width int) blas64.General {
	part := blas64.General{Rows: height, Cols: width, Stride: a.Stride}
	if height > 0 && width > 0 {
		part.Data = a.Data[i*a.Stride+j:]
	}
	return part
}

func row(a blas64.General, i int) []float64 {
	if a.Cols == 0 {
		return nil
	}
	return a.Data[i*a.Stride:][:a.Cols]
}

func vector(data []float64) blas64.Vector { return blas64.Vector{N: len(data), Inc: 1, Data: data} }

// The entries come from one congruential sequence, row by row, so they are the same on any grid.
const multiplier, increment, seed = 6364136223846793005, 1, 100

// generate fills the matrix with numbers within ±0.5.
func (m *matrix) generate() {
	for i := range m.Rows {
		var state uint64
		for j := range m.Cols {
			if j%m.nb == 0 {
				state = stateAfter(m.rows.global(i)*(m.n+1) + m.columns.global(j))
			}
			state = state*multiplier + increment
			m.Data[i*m.Stride+j] = float64(state>>11)/(1<<53) - 0.5
		}
	}
}

// stateAfter skips ahead in the sequence, by squaring its step.
func stateAfter(draws int) uint64 {
	state := uint64(seed)
	for a, c := uint64(multiplier), uint64(increment); draws > 0; draws, a, c = draws/2, a*a, a*c+c {
		if draws%2 == 1 {
			state = state*a + c
		}
	}
	return state
}
