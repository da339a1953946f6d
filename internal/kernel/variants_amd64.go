package kernel

import "golang.org/x/sys/cpu"

// vectorVariants returns those that this processor runs, the fastest last. GODEBUG=cpu.avx512f=off
// and cpu.avx2=off rule them out.
func vectorVariants() (usable []variant) {
	if !cpu.X86.HasAVX2 {
		return nil
	}
	usable = append(usable, variant{"AVX2", &blocksAVX2})
	if cpu.X86.HasAVX512F && cpu.X86.HasAVX512BW && cpu.X86.HasAVX512DQ {
		usable = append(usable, variant{"AVX512", &blocksAVX512})
	}
	return usable
}
