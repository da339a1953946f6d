package window

import (
	"cmp"
	"slices"
	"sort"

	"github.com/weft-hpc/weft/cma"
	"github.com/weft-hpc/weft/internal/kernel"
	"github.com/weft-hpc/weft/internal/mem"
)

// An image executes steps on another process's heap with two system calls, however many they are:
// it reads what they touch, applies them to that copy, and writes back what they changed.
type image struct {
	buffer  []byte
	steps   []step   // none of them listed
	extents []extent // what the buffer holds
	changes []extent
	local   [][]byte
	spans   []cma.Span
}

// An extent is a range of the window, and its place in the buffer.
type extent struct{ start, end, at int }

// readGap is the widest gap that is cheaper to read than to skip.
const readGap = 512

func (m *image) execute(x *exposure, steps []step) error {
	pid := x.engine.Group.Members[x.member].PID
	steps = m.unlist(steps)
	defer clear(steps)
	if s := &steps[0]; len(steps) == 1 && s.code == put {
		return cma.Write(pid, s.operand, x.address+uintptr(s.offset))
	} else if len(steps) == 1 && s.code == get {
		return cma.Read(pid, s.result, x.address+uintptr(s.offset))
	}

	m.extents, m.changes = m.extents[:0], m.changes[:0]
	reads := false
	for i := range steps {
		s := &steps[i]
		m.extents = append(m.extents, extent{start: int(s.offset), end: int(s.end())})
		reads = reads || s.resultSize() > 0 || s.code == accumulate && s.op != kernel.Replace
		if s.writes() {
			m.changes = append(m.changes, extent{start: int(s.offset), end: int(s.end())})
		}
	}
	// Only what changed may be written, since Puts from elsewhere may be landing in the gaps.
	m.extents, m.changes = merge(m.extents, readGap), merge(m.changes, 0)
	size := 0
	for i := range m.extents {
		m.extents[i].at = size
		size += m.extents[i].end - m.extents[i].start
	}
	if len(m.buffer) < size {
		m.buffer = mem.Make(size)
	}

	if reads {
		if err := m.move(cma.ReadVector, pid, x.address, m.extents); err != nil {
			return err
		}
	}
	for i := range steps {
		s := &steps[i]
		s.execute(x.element.typ, m.bytes(int(s.offset), int(s.end())), s.operand, s.result)
	}
	return m.move(cma.WriteVector, pid, x.address, m.changes)
}

func (m *image) unlist(steps []step) []step {
	m.steps = m.steps[:0]
	for i := range steps {
		if steps[i].listed == 0 {
			m.steps = append(m.steps, steps[i])
		}
		for run := range steps[i].offsets {
			m.steps = append(m.steps, steps[i].run(run))
		}
	}
	return m.steps
}

// merge sorts extents and joins those that are no further apart than gap.
func merge(extents []extent, gap int) []extent {
	slices.SortFunc(extents, func(a, b extent) int { return cmp.Compare(a.start, b.start) })
	merged := extents[:0]
	for _, x := range extents {
		if last := len(merged) - 1; last >= 0 && x.start <= merged[last].end+gap {
			merged[last].end = max(merged[last].end, x.end)
		} else {
			merged = append(merged, x)
		}
	}
	return merged
}

// bytes returns the copy of a range that lies within one extent.
func (m *image) bytes(start, end int) []byte {
	x := m.extents[sort.Search(len(m.extents), func(i int) bool { return m.extents[i].end >= end })]
	return m.buffer[x.at+start-x.start:][:end-start]
}

func (m *image) move(vector func(int, [][]byte, []cma.Span) error, pid int, base uintptr, extents []extent) error {
	m.local, m.spans = m.local[:0], m.spans[:0]
	for _, x := range extents {
		m.local = append(m.local, m.bytes(x.start, x.end))
		m.spans = append(m.spans, cma.Span{Address: base + uintptr(x.start), Length: x.end - x.start})
	}
	return vector(pid, m.local, m.spans)
}
