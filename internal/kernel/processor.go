package kernel

// Pause tells the processor that the caller is in a spin-wait loop.
func Pause()

// PrefetchWrite asks for the cache line of p in the state that allows writing. It never faults.
//
//go:noescape
func PrefetchWrite(p *byte)

// Ticks reads the processor's constant-rate counter. Its rate depends on the machine, and it is not
// ordered against neighbouring instructions.
func Ticks() int64

// StoreRelease32 stores v after all the caller's earlier loads and stores. Unlike a store of package
// atomic, it does not wait for them, and later loads may overtake it. The race detector does not see it.
//
//go:noescape
func StoreRelease32(p *uint32, v uint32)
