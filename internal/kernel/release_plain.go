//go:build amd64 && !race

package kernel

// StoresInOrder says that only a store followed by a load needs a fence.
const StoresInOrder = true

// StoreRelease32 stores v after all the caller's earlier loads and stores. Unlike a store of package
// atomic, it does not wait for them, and later loads may overtake it. On amd64 any store does that,
// and the compiler keeps stores in order.
func StoreRelease32(p *uint32, v uint32) { *p = v }

// StoreRelease64 is StoreRelease32 for a wider word.
func StoreRelease64(p *uint64, v uint64) { *p = v }
