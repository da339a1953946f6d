//go:build race

package window

import "sync/atomic"

var mirror atomic.Uint64

// handOff repeats a synchronisation through mapped memory where the race detector can see it.
func handOff() { mirror.Add(1) }
