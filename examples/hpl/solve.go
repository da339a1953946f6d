package main

import (
	"math"

	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/blas/blas64"
	"gonum.org/v1/gonum/floats"

	"github.com/weft-hpc/weft"
	"github.com/weft-hpc/weft/nbc"
)

// backSubstitute solves U x = y. It returns the elements of x that meet this rank's columns, with
// -1 for the last column, so that [A b] times the whole vector is A x - b.
func (m *matrix) backSubstitute() ([]float64, error) {
	x, sums := make([]float64, m.Cols), make([]float64, m.nb)
	if m.columns.owns(m.n) {
		x[m.Cols-1] = -1
	}
	for first := (m.n - 1) / m.nb * m.nb; first >= 0; first -= m.nb {
		width := min(m.nb, m.n-first)
		top, left, right := m.rows.local(first), m.columns.local(first), m.columns.local(first+width)
		part := sums[:width]
		if m.rows.owns(first) {
			for i := range part {
				part[i] = -floats.Dot(row(m.General, top+i)[right:], x[right:])
			}
			if err := nbc.Reduce(m.columns.comm, part, part, weft.Sum, m.columns.owner(first)).Wait(); err != nil {
				return nil, err
			}
		}
		if !m.columns.owns(first) {
			continue
		}
		if m.rows.owns(first) {
			u := blas64.Triangular{Uplo: blas.Upper, Diag: blas.NonUnit, N: width, Stride: m.Stride, Data: m.Data[top*m.Stride+left:]}
			blas64.Trsv(blas.NoTrans, u, vector(part))
			copy(x[left:], part)
		}
		if err := nbc.Bcast(m.rows.comm, x[left:right], m.rows.owner(first)).Wait(); err != nil {
			return nil, err
		}
	}
	return x, nil
}

// scaledResidual returns ‖Ax−b‖ / (ε (‖A‖ ‖x‖ + ‖b‖) n) in the maximum norm. The matrix must hold [A b] again.
func (m *matrix) scaledResidual(x []float64) (float64, error) {
	width := m.columns.local(m.n) // of A alone
	sums := make([]float64, 3*m.Rows)
	residual, rowNorms, b := sums[:m.Rows], sums[m.Rows:2*m.Rows], sums[2*m.Rows:]
	for i := range m.Rows {
		r := row(m.General, i)
		residual[i], rowNorms[i], b[i] = floats.Dot(r, x), floats.Norm(r[:width], 1), floats.Sum(r[width:])
	}
	if err := nbc.Allreduce(m.columns.comm, sums, sums, weft.Sum).Wait(); err != nil {
		return 0, err
	}
	norms := []float64{maxNorm(residual), maxNorm(rowNorms), maxNorm(x[:width]), maxNorm(b)}
	err := nbc.Allreduce(m.world, norms, norms, weft.Max).Wait()
	const epsilon = 0x1p-53
	return norms[0] / (epsilon * (norms[1]*norms[2] + norms[3]) * float64(m.n)), err
}

// maxNorm is NaN if any element is.
func maxNorm(v []float64) (norm float64) {
	for _, e := range v {
		norm = max(norm, math.Abs(e))
	}
	return norm
}
