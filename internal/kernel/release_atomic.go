//go:build !amd64 || race

package kernel

import "sync/atomic"

// StoresInOrder says that only a store followed by a load needs a fence.
const StoresInOrder = false

// StoreRelease32 stores v after all the caller's earlier loads and stores.
func StoreRelease32(p *uint32, v uint32) { atomic.StoreUint32(p, v) }

// StoreRelease64 is StoreRelease32 for a wider word.
func StoreRelease64(p *uint64, v uint64) { atomic.StoreUint64(p, v) }
