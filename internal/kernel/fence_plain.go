//go:build !arm64

package kernel

import "sync/atomic"

// Fence orders all the caller's earlier loads and stores before all its later ones.
func Fence() {
	var word atomic.Uint32
	word.Add(1)
}
