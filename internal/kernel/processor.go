package kernel

// Pause tells the processor that the caller is in a spin-wait loop.
func Pause()

// PrefetchWrite asks for the cache line of p in the state that allows writing. It never faults.
//
//go:noescape
func PrefetchWrite(p *byte)

// PrefetchWriteAll is PrefetchWrite for every line of b.
func PrefetchWriteAll(b []byte) {
	for at := 0; at < len(b); at += blockSize {
		PrefetchWrite(&b[at])
	}
}

// Prefetch asks for the cache line of p, to read. It never faults.
//
//go:noescape
func Prefetch(p *byte)
