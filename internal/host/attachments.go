package host

// The cache of other members' chunks is bounded in mappings, and in bytes because each needs page tables.
const (
	maxAttached      = 1024
	maxAttachedBytes = 256 << 30
)

type attachments struct {
	mappings map[Chunk][]byte
	bytes    int
}

// Attach returns the memory of a chunk that any member's Locate gave. The result is valid until the next
// Attach. The caller keeps calls of Attach and Close from overlapping.
func (h *Heap) Attach(c Chunk) ([]byte, error) {
	cache := &h.attached
	if mapping, ok := cache.mappings[c]; ok {
		return mapping, nil
	}
	mapping, err := h.Map(c.Place, c.Bytes)
	if err != nil {
		return nil, err
	}
	// Evicting at random keeps some hits even when a program cycles through more chunks than fit.
	for victim, old := range cache.mappings {
		if len(cache.mappings) < maxAttached && cache.bytes+c.Bytes <= maxAttachedBytes {
			break
		}
		h.Unmap(old)
		delete(cache.mappings, victim)
		cache.bytes -= victim.Bytes
	}
	if cache.mappings == nil {
		cache.mappings = map[Chunk][]byte{}
	}
	cache.mappings[c] = mapping
	cache.bytes += c.Bytes
	return mapping, nil
}
