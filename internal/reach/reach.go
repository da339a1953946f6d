// Package reach copies to and from the buffers of other processes on this host: through a mapping
// if the buffer came from the host's shared heap, and by Cross Memory Attach otherwise.
package reach

import (
	"github.com/weft-hpc/weft/cma"
	"github.com/weft-hpc/weft/internal/host"
	"github.com/weft-hpc/weft/internal/mem"
)

// Location tells other processes where a buffer is.
type Location struct {
	Address uint64     // in its owner's memory, or from the start of Chunk
	Chunk   host.Chunk // zero unless the buffer is in the shared heap
}

// Shared reports whether any member can map the buffer.
func (l Location) Shared() bool { return l.Chunk.Place != 0 }

// Plus returns the location offset bytes further on.
func (l Location) Plus(offset int) Location {
	l.Address += uint64(offset)
	return l
}

// Memory reaches the members of a group. Its caller serialises its use.
type Memory struct {
	Group *host.Group
	reuse mem.Reuse
}

// Locate returns where b is. The caller keeps b referenced for as long as peers use the result.
func (m *Memory) Locate(b []byte) Location {
	if chunk, offset, ok := m.Group.Heap.Locate(b); ok {
		return Location{Address: uint64(offset), Chunk: chunk}
	}
	m.reuse.Note(b)
	return Location{Address: uint64(mem.Address(b))}
}

// Reaches reports whether Read and Write work on a location.
func (m *Memory) Reaches(l Location) bool { return m.Group.CMA || l.Shared() }

// View maps n bytes at a shared location, until the next call of View, Read or Write.
func (m *Memory) View(l Location, n int) ([]byte, error) {
	chunk, err := m.Group.Heap.Attach(l.Chunk)
	if err != nil {
		return nil, err
	}
	return chunk[l.Address:][:n], nil
}

// Read fills dst from a member's buffer.
func (m *Memory) Read(member int, dst []byte, from Location) error {
	if !from.Shared() {
		return cma.Read(m.Group.Members[member].PID, dst, uintptr(from.Address))
	}
	src, err := m.View(from, len(dst))
	mem.Copy(dst, src)
	return err
}

// Write copies src into a member's buffer.
func (m *Memory) Write(member int, src []byte, to Location) error {
	if !to.Shared() {
		return cma.Write(m.Group.Members[member].PID, src, uintptr(to.Address))
	}
	dst, err := m.View(to, len(src))
	mem.Copy(dst, src)
	return err
}
