//go:build !race

package window

// handOff marks a synchronisation through mapped memory, for the race detector's sake.
func handOff() {}
