package verbs

import (
	"errors"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/weft-hpc/weft/csrc"
)

// object is embedded under this name so that only csrc.Pointer reveals it.
type object = csrc.Object

// node is an object's place in its context's graph of dependencies.
type node struct {
	object
	context *Context
	destroy func() error // frees the C object

	// use is held while the C object is in use without the context's lock, and in order to set closed.
	use    sync.Mutex
	closed atomic.Bool

	// The context's lock guards these.
	parents  []*node
	children map[*node]struct{}
}

func (n *node) pointer() unsafe.Pointer { return csrc.Pointer(n.object) }
func (n *node) address() uintptr        { return uintptr(n.pointer()) }

// make gives n its C object, provided that its parents are open and of one context. The first is
// never nil. owner is the object that embeds n.
func (n *node) make(owner any, destroy verb, create func() (unsafe.Pointer, error), parents ...*node) error {
	c := parents[0].context
	c.graph.Lock()
	defer c.graph.Unlock()
	for _, parent := range parents {
		switch {
		case parent == nil:
			continue
		case parent.context != c:
			return invalid("the objects belong to different contexts")
		case parent.closed.Load():
			return ErrClosed
		}
		n.parents = append(n.parents, parent)
	}
	pointer, err := create()
	if err != nil {
		return err
	}
	n.object, n.context = csrc.Wrap(pointer), c
	if n.destroy == nil {
		n.destroy = func() error { return destroy.do(n.address()) }
	}
	for _, parent := range n.parents {
		if parent.children == nil {
			parent.children = map[*node]struct{}{}
		}
		parent.children[n] = struct{}{}
	}
	c.owners.Store(n.address(), owner)
	return nil
}

// with runs f unless n is closed, and keeps n open meanwhile.
func (n *node) with(f func() error) error {
	n.use.Lock()
	defer n.use.Unlock()
	if n.closed.Load() {
		return ErrClosed
	}
	return f()
}

func (n *node) close() error {
	n.context.graph.Lock()
	defer n.context.graph.Unlock()
	return n.closeLocked()
}

// closeLocked leaves an object that the device refuses to free in the graph, unusable: its memory
// stays alive, and closing may be tried again.
func (n *node) closeLocked() error {
	if n.destroy == nil {
		return nil
	}
	n.use.Lock()
	n.closed.Store(true)
	n.use.Unlock()

	var failures error
	for child := range n.children {
		failures = errors.Join(failures, child.closeLocked())
	}
	if failures != nil {
		return failures
	}
	if err := n.destroy(); err != nil {
		return err
	}
	n.destroy = nil
	n.context.owners.Delete(n.address())
	for _, parent := range n.parents {
		delete(parent.children, n)
	}
	return nil
}
