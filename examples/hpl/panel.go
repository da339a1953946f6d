package main

import (
	"fmt"
	"math"

	"gonum.org/v1/gonum/blas/blas64"

	"github.com/weft-hpc/weft/nbc"
)

// A panel is a factored block of columns, as one row of the grid needs it. It travels as one message.
type panel struct {
	first, width int            // its columns, and the rows of its diagonal block
	message      []float64      // holds the next three
	pivots       []float64      // row first+j was swapped with row pivots[j]
	diagonal     blas64.General // L below the diagonal, U on and above it
	lower        blas64.General // this grid row's part of L under that block
}

// panelRoom returns a buffer that can hold any panel.
func (m *matrix) panelRoom() []float64 { return make([]float64, (1+m.nb+m.Rows)*m.nb) }

// panelAt lays out the panel that starts at the given column.
func (m *matrix) panelAt(first int, room []float64) panel {
	width := min(m.nb, m.n-first)
	height := m.Rows - m.rows.local(first+width)
	return panel{
		first: first, width: width, message: room[:(1+width+height)*width], pivots: room[:width],
		diagonal: dense(room[width:], width, width), lower: dense(room[(1+width)*width:], height, width),
	}
}

// factorPanel fills p from the matrix. Every rank of the grid's column that owns it takes part.
func (m *matrix) factorPanel(p panel) error {
	top, end := m.rows.local(p.first), p.first+p.width
	// The rows are factored inside the message. Those of the diagonal block, on the rank that has
	// them, lie just before those of lower.
	height := m.Rows - top
	work := dense(p.message[len(p.message)-height*p.width:], height, p.width)
	source := view(m.General, top, m.columns.local(p.first), height, p.width)
	for i := range height {
		copy(row(work, i), row(source, i))
	}

	search := newPivotSearch(m.rows, p.width)
	for j := range p.width {
		pivotIndex, pivotRow, displaced, err := search.run(work, top, p.first+j, j)
		if err != nil {
			return err
		}
		p.pivots[j] = float64(pivotIndex)
		if m.rows.owns(pivotIndex) {
			copy(row(work, m.rows.local(pivotIndex)-top), displaced)
		}
		copy(row(p.diagonal, j), pivotRow)
		eliminate(work, m.rows.local(p.first+j+1)-top, j, pivotRow)
	}

	for i := range m.rows.local(end) - top {
		copy(row(source, i), row(p.diagonal, i)) // back substitution needs U
	}
	return nil
}

// eliminate turns column j into multipliers from row i down, and updates the columns to its right.
func eliminate(a blas64.General, i, j int, pivotRow []float64) {
	if i == a.Rows {
		return
	}
	multipliers := blas64.Vector{N: a.Rows - i, Inc: a.Stride, Data: a.Data[i*a.Stride+j:]}
	blas64.Scal(1/pivotRow[j], multipliers)
	blas64.Ger(-1, multipliers, vector(pivotRow[j+1:]), view(a, i, j+1, a.Rows-i, a.Cols-j-1))
}

// A pivotSearch finds a column's pivot and exchanges the two rows to be swapped, in one collective.
// Each rank offers its best row's index, that row, and the diagonal row if it has it.
type pivotSearch struct {
	rows          cyclic
	offer, offers []float64
}

func newPivotSearch(rows cyclic, width int) pivotSearch {
	return pivotSearch{rows, make([]float64, 1+2*width), make([]float64, (1+2*width)*rows.comm.Size())}
}

// run searches column j of work, whose first row has the local index top, from the diagonal down.
// The rows that it returns are good until the next search.
func (s pivotSearch) run(work blas64.General, top, diagonal, j int) (index int, pivotRow, displaced []float64, err error) {
	clear(s.offer)
	if i := s.rows.local(diagonal) - top; i < work.Rows {
		best := i + blas64.Iamax(blas64.Vector{N: work.Rows - i, Inc: work.Stride, Data: work.Data[i*work.Stride+j:]})
		s.offer[0] = float64(s.rows.global(top + best))
		copy(s.offer[1:], row(work, best))
		copy(s.offer[1+work.Cols:], row(work, i))
	}
	if err := nbc.Allgather(s.rows.comm, s.offers, s.offer).Wait(); err != nil {
		return 0, nil, nil, err
	}
	offers := dense(s.offers, s.rows.comm.Size(), len(s.offer))
	winner := row(offers, 0)
	for rank := range offers.Rows {
		if offer := row(offers, rank); math.Abs(offer[1+j]) > math.Abs(winner[1+j]) {
			winner = offer
		}
	}
	if winner[1+j] == 0 {
		return 0, nil, nil, fmt.Errorf("the matrix is singular: column %d has no pivot", diagonal)
	}
	return int(winner[0]), winner[1:][:work.Cols], row(offers, s.rows.owner(diagonal))[1+work.Cols:], nil
}
