package sched

import "slices"

// group is an ordered set of ranks on which a flat algorithm runs. Algorithms name its members by
// index, so the same code serves a communicator, one host, or the hosts' leaders.
type group struct {
	size  int
	me    int
	rank  func(member int) int
	hosts int
	topo  *Topology // nil unless the group is the communicator in rank order
}

func identity(i int) int { return i }

// after returns the member that is distance places after this rank, round the ring.
func (g group) after(distance int) int { return (g.me + distance) % g.size }

// before returns the member that is distance places before this rank, round the ring.
func (g group) before(distance int) int { return (g.me + g.size - distance) % g.size }

// tour reorders the group to begin with member first and keep each host's ranks together, so that
// a ring or chain enters each host once. It also returns a map from new members to old.
func (g group) tour(first int) (group, func(int) int) {
	position, member := identity, identity
	if g.topo != nil {
		hosts := &g.topo.hosts
		position, member = func(rank int) int { return int(hosts.position[rank]) }, hosts.at
	}
	shift := position(first)
	old := func(i int) int { return member((i + shift) % g.size) }
	return group{
		size:  g.size,
		me:    (position(g.me) + g.size - shift) % g.size,
		rank:  func(i int) int { return g.rank(old(i)) },
		hosts: g.hosts,
	}, old
}

// branch is a subtree: members lo to hi-1, for which head speaks.
type branch struct{ head, lo, hi int }

// tree is one member's view of a k-nomial tree. Every subtree is a range of members whatever the
// root, so its blocks are contiguous and reducing up the tree keeps the members' order.
type tree struct {
	branch            // this member's subtree
	parent int        // or -1 at the root
	levels [][]branch // widest first; each lists this member's own branch among its children's
}

// tree cuts the members into at most radix branches whose width is a power of radix, and each branch
// likewise. The root heads the branches that hold it, and their lowest member heads the others.
func (g group) tree(root, radix int) tree {
	width := 1
	for width*radix < g.size {
		width *= radix
	}
	at := branch{root, 0, g.size}
	t := tree{branch: at, parent: -1}
	for ; at.hi-at.lo > 1; width /= radix {
		whole := at
		cut := func(lo int) branch {
			part := branch{lo, lo, min(lo+width, whole.hi)}
			if part.lo <= whole.head && whole.head < part.hi {
				part.head = whole.head
			}
			return part
		}
		at = cut(g.me - (g.me-whole.lo)%width)
		switch {
		case at == whole:
		case whole.head == g.me:
			level := make([]branch, 0, ceilDiv(whole.hi-whole.lo, width))
			for lo := whole.lo; lo < whole.hi; lo += width {
				level = append(level, cut(lo))
			}
			t.levels = append(t.levels, level)
		case at.head == g.me:
			t.branch, t.parent = at, whole.head
		}
	}
	return t
}

// radix returns the radix of the tree that a tree algorithm builds on the group.
func (g group) radix(a Algorithm) int {
	switch a {
	case binomial:
		return 2
	case direct:
		return max(g.size, 2)
	default:
		return treeRadix
	}
}

// merger is one step of recursive doubling: two adjacent ranges of members swap what they know.
type merger struct {
	mine, theirs branch // theirs.head sends to this member
	to           []int  // the members that this one sends to
	side         int    // 0 if mine is the lower range, else 1
}

// mergers halves the group again and again, and returns this member's steps in putting it together.
// Where a range is odd, the last of its upper half also serves the spare member of the lower, so any
// size takes ⌈log₂ size⌉ steps.
func (g group) mergers() []merger {
	var steps []merger
	for lo, hi := 0, g.size; hi-lo > 1; {
		half := (hi - lo + 1) / 2
		lower, upper := branch{lo: lo, hi: lo + half}, branch{lo: lo + half, hi: hi}
		var m merger
		if g.me < lower.hi {
			upper.head = min(g.me+half, hi-1)
			m = merger{mine: lower, theirs: upper}
			if g.me+half < hi {
				m.to = []int{upper.head}
			}
		} else {
			lower.head = g.me - half
			m = merger{mine: upper, theirs: lower, to: []int{lower.head}, side: 1}
			if g.me == hi-1 && (hi-lo)%2 == 1 {
				m.to = append(m.to, lower.hi-1)
			}
		}
		steps = append(steps, m)
		lo, hi = m.mine.lo, m.mine.hi
	}
	slices.Reverse(steps)
	return steps
}
