package main

import (
	"slices"

	"gonum.org/v1/gonum/dsp/fourier"
)

// A direction is one of the two unnormalised transforms.
type direction func(fft *fourier.CmplxFFT, dst, src []complex128) []complex128

var (
	forward direction = (*fourier.CmplxFFT).Coefficients
	inverse direction = (*fourier.CmplxFFT).Sequence
)

// batch is how many columns are gathered at once, so that every cache line fetched is used whole.
const batch = 16

// An axis does one-dimensional FFTs of length n, in place.
type axis struct {
	n       int
	fft     *fourier.CmplxFFT
	scratch []complex128
}

func newAxis(n int) *axis {
	return &axis{n, fourier.NewCmplxFFT(n), make([]complex128, batch*n)}
}

// rows transforms each row of a matrix with n columns.
func (a *axis) rows(matrix []complex128, transform direction) {
	for row := range slices.Chunk(matrix, a.n) {
		transform(a.fft, row, row)
	}
}

// columns transforms each column of a matrix with n rows.
func (a *axis) columns(matrix []complex128, transform direction) {
	width := len(matrix) / a.n
	for first := 0; first < width; first += batch {
		count := min(batch, width-first)
		for i := range a.n {
			for j, v := range matrix[i*width+first:][:count] {
				a.scratch[j*a.n+i] = v
			}
		}
		a.rows(a.scratch[:count*a.n], transform)
		for i := range a.n {
			row := matrix[i*width+first:][:count]
			for j := range row {
				row[j] = a.scratch[j*a.n+i]
			}
		}
	}
}
