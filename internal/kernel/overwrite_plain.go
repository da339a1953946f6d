//go:build !amd64 || race

package kernel

// Overwrite copies src to dst, which is as long and lies apart from it.
func Overwrite(dst, src []byte) { copy(dst, src) }
