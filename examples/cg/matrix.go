package main

import (
	"cmp"
	"math"
	"math/bits"
	"slices"

	"github.com/weft-hpc/weft/examples/internal/nas"
)

// reciprocalCondition bounds the smallest eigenvalue before the shift.
const reciprocalCondition = 0.1

type entry struct {
	index int
	value float64
}

// sparse is a matrix in compressed rows.
type sparse struct {
	ends    []int // of each row in columns and values
	columns []int32
	values  []float64
}

// addProduct adds the matrix times x to y.
func (m *sparse) addProduct(y, x []float64) {
	start := 0
	for i, end := range m.ends {
		sum, values := 0.0, m.values[start:end]
		for k, column := range m.columns[start:end] {
			sum += values[k] * x[column]
		}
		y[i] += sum
		start = end
	}
}

// generate returns the rows from first up to end of the benchmark's matrix, which is a weighted sum
// of outer products of random sparse vectors. The columns in that same range go to near.
func generate(c class, first, end int) (near, far *sparse) {
	rows := make([][]entry, end-first)
	for i := range rows {
		rows[i] = []entry{{first + i, reciprocalCondition - c.shift}}
	}
	// How many draws a vector takes depends on their values, so no rank can skip ahead.
	random := nas.RandomAfter(1)
	weight, ratio := 1.0, math.Pow(reciprocalCondition, 1/float64(c.n))
	for i := range c.n {
		vector := randomVector(random, c, i)
		for _, row := range vector {
			if row.index < first || row.index >= end {
				continue
			}
			for _, column := range vector {
				rows[row.index-first] = append(rows[row.index-first], entry{column.index, weight * row.value * column.value})
			}
		}
		weight *= ratio
	}

	near, far = new(sparse), new(sparse)
	for _, row := range rows {
		for _, e := range merge(row) {
			m := far
			if first <= e.index && e.index < end {
				m = near
			}
			m.columns, m.values = append(m.columns, int32(e.index)), append(m.values, e.value)
		}
		near.ends, far.ends = append(near.ends, len(near.values)), append(far.ends, len(far.values))
	}
	return near, far
}

// randomVector draws c.nonzeros entries at distinct places, then sets entry i to one half.
func randomVector(random *nas.Random, c class, i int) []entry {
	span := float64(int(1) << bits.Len(uint(c.n-1)))
	var vector []entry
	for len(vector) < c.nonzeros {
		value := random.Next()
		index := int(span * random.Next())
		if index < c.n && !slices.ContainsFunc(vector, func(e entry) bool { return e.index == index }) {
			vector = append(vector, entry{index, value})
		}
	}
	return append(slices.DeleteFunc(vector, func(e entry) bool { return e.index == i }), entry{i, 0.5})
}

// merge sorts a row and adds up its entries that share a column.
func merge(row []entry) []entry {
	slices.SortFunc(row, func(a, b entry) int { return cmp.Compare(a.index, b.index) })
	merged := row[:1]
	for _, e := range row[1:] {
		if last := &merged[len(merged)-1]; last.index == e.index {
			last.value += e.value
		} else {
			merged = append(merged, e)
		}
	}
	return merged
}
