//go:build !race

package kernel

import (
	"unsafe"

	"golang.org/x/sys/cpu"
)

//go:noescape
func moveString(dst, src *byte, bytes int)

// Overwrite copies src to dst, which is as long and lies apart from it. It is for some kilobytes or
// more. The string instruction takes whole cache lines without fetching what they held, which makes
// it three times as fast as copy when another core complex has read them.
func Overwrite(dst, src []byte) {
	// AMD's microcode goes a byte at a time when dst lies just ahead of src within a page.
	ahead := (uintptr(unsafe.Pointer(&dst[0])) - uintptr(unsafe.Pointer(&src[0]))) % 4096
	if !cpu.X86.HasERMS || ahead-1 < blockSize-1 {
		copy(dst, src)
		return
	}
	moveString(&dst[:len(src)][0], &src[0], len(src))
}
