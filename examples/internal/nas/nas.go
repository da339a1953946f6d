// Package nas holds what the NAS Parallel Benchmarks share: their random numbers and their classes.
package nas

import (
	"flag"
	"fmt"
	"maps"
	"slices"
	"strings"
)

const (
	seed       = 314159265
	multiplier = 1220703125
	modulus    = 1 << 46 // divides 2^64, so products may overflow
)

// Random is a position in the benchmarks' one sequence of random numbers.
type Random struct{ state uint64 }

// RandomAfter returns the sequence with so many draws skipped, in logarithmic time.
func RandomAfter(draws int) *Random {
	state := uint64(seed)
	for factor := uint64(multiplier); draws > 0; draws, factor = draws/2, factor*factor {
		if draws%2 == 1 {
			state *= factor
		}
	}
	return &Random{state % modulus}
}

// Next draws a number between 0 and 1.
func (r *Random) Next() float64 {
	r.state = r.state * multiplier % modulus
	return float64(r.state) / modulus
}

// ClassFlag defines -class, which chooses one of the classes and defaults to S.
func ClassFlag[C any](classes map[string]C) *C {
	chosen := classes["S"]
	names := strings.Join(slices.Sorted(maps.Keys(classes)), ", ")
	flag.Func("class", "the problem's `size`: one of "+names+" (default S)", func(name string) error {
		class, known := classes[strings.ToUpper(name)]
		if !known {
			return fmt.Errorf("choose one of %s", names)
		}
		chosen = class
		return nil
	})
	return &chosen
}
