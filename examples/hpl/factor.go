package main

import (
	"maps"
	"slices"
	"time"

	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/blas/blas64"

	"github.com/weft-hpc/weft/nbc"
)

// updateRows is how many rows are updated between two chances for a ring to pass its panel on.
const updateRows = 256

// factor turns [A b] into [U y], with U upper triangular and the same solution. It returns how
// long this rank spent in the broadcasts' calls.
func (m *matrix) factor(start startBroadcast) (time.Duration, error) {
	var watch stopwatch
	rooms := [2][]float64{m.panelRoom(), m.panelRoom()}
	var current panel // at first empty, which makes its update do nothing
	for first := 0; first < m.n; first += m.nb {
		next := m.panelAt(first, rooms[first/m.nb%2])
		from, ahead := m.columns.local(first), m.columns.local(first+next.width)

		// Look ahead: the next panel's columns are updated, factored and sent off before the others.
		if m.columns.owns(first) {
			if err := m.update(current, from, ahead, idle); err != nil {
				return 0, err
			}
			if err := m.factorPanel(next); err != nil {
				return 0, err
			}
		}
		began := time.Now()
		b := start(m.columns.comm, next.message, m.columns.owner(first))
		watch.add(began)
		if err := m.update(current, ahead, m.Cols, watch.timed(b.poll)); err != nil {
			return 0, err
		}
		if err := watch.timed(b.wait)(); err != nil {
			return 0, err
		}
		current = next
	}
	return watch.total, m.update(current, m.columns.local(m.n), m.Cols, idle)
}

// update applies a panel to the local columns from first up to end, calling poll now and then.
func (m *matrix) update(p panel, first, end int, poll func() error) error {
	if p.width == 0 || first == end {
		return nil
	}
	a := view(m.General, 0, first, m.Rows, end-first)
	u, err := m.swapRows(p, a)
	if err != nil {
		return err
	}
	l := blas64.Triangular{Uplo: blas.Lower, Diag: blas.Unit, N: p.width, Stride: p.diagonal.Stride, Data: p.diagonal.Data}
	blas64.Trsm(blas.Left, blas.NoTrans, 1, l, u)
	top, below := m.rows.local(p.first), m.rows.local(p.first+p.width)
	for i := top; i < below; i++ {
		copy(row(a, i), row(u, i-top))
	}
	for i := 0; i < p.lower.Rows; i += updateRows {
		if err := poll(); err != nil {
			return err
		}
		height := min(updateRows, p.lower.Rows-i)
		blas64.Gemm(blas.NoTrans, blas.NoTrans, -1, view(p.lower, i, 0, height, p.width), u, 1, view(a, below+i, 0, height, a.Cols))
	}
	return nil
}

// swapRows applies the panel's pivots to a, in one collective. The rows that end up beside the
// diagonal block are not stored but returned, to every rank of the grid's column.
func (m *matrix) swapRows(p panel, a blas64.General) (blas64.General, error) {
	origin := map[int]int{} // where the row that ends at each touched index began
	for j, pivot := range p.pivots {
		origin[p.first+j], origin[int(pivot)] = p.first+j, int(pivot)
	}
	for j, pivot := range p.pivots {
		origin[p.first+j], origin[int(pivot)] = origin[int(pivot)], origin[p.first+j]
	}

	touched := slices.Sorted(maps.Keys(origin))
	parts, began, room := make([][]float64, m.rows.comm.Size()), map[int][]float64{}, m.moving
	for rank := range parts {
		used := 0
		for _, index := range touched {
			if m.rows.owner(index) != rank {
				continue
			}
			began[index], used = room[used:][:a.Cols], used+a.Cols
			if m.rows.owns(index) {
				copy(began[index], row(a, m.rows.local(index)))
			}
		}
		parts[rank], room = room[:used], room[used:]
	}
	u := dense(m.u, p.width, a.Cols)
	if err := nbc.Allgatherv(m.rows.comm, parts, parts[m.rows.comm.Rank()]).Wait(); err != nil {
		return u, err
	}
	for _, index := range touched {
		if index < p.first+p.width {
			copy(row(u, index-p.first), began[origin[index]])
		} else if m.rows.owns(index) {
			copy(row(a, m.rows.local(index)), began[origin[index]])
		}
	}
	return u, nil
}

// A stopwatch adds up the time of calls.
type stopwatch struct{ total time.Duration }

func (s *stopwatch) add(since time.Time) { s.total += time.Since(since) }

func (s *stopwatch) timed(call func() error) func() error {
	return func() error {
		defer s.add(time.Now())
		return call()
	}
}
