package nbc

import (
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestFootprintAgreesWithAMapOfBytes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var f footprint
		memory := make([]byte, 64) // 1 where f covers it
		for range 12 {
			start := rapid.IntRange(0, len(memory)).Draw(t, "start")
			b := memory[start:min(start+rapid.IntRange(0, 20).Draw(t, "length"), len(memory))]
			if got := f.overlaps(b); got != slices.Contains(b, 1) {
				t.Fatalf("overlaps says %v of %v", got, b)
			}
			f.add(b)
			copy(b, slices.Repeat([]byte{1}, len(b)))
		}
	})
}
