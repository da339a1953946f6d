// Package mcast speeds short broadcasts up with the fabric's multicast.
//
// The root multicasts the data once, and every rank also follows the broadcast's usual tree. A rank
// that hears the datagram stops waiting for its parent, sends to its children at once and is done.
// One that misses it is served by its parent, so a loss costs one hop for each ancestor that missed
// it too. The tree's messages carry the usual checks, flow control and failures.
package mcast

import (
	"math/rand/v2"

	"github.com/weft-hpc/weft/internal/core"
	"github.com/weft-hpc/weft/internal/kernel"
	"github.com/weft-hpc/weft/internal/mem"
	"github.com/weft-hpc/weft/internal/sched"
	"github.com/weft-hpc/weft/internal/transport"
)

const (
	// minRanks is the least for which one datagram can replace two.
	minRanks = 3

	// maxGroups bounds what a process takes of the switches' tables and of its own descriptors.
	maxGroups = 16
)

// process is what the communicators of an engine share. The engine's lock guards it.
type process struct {
	nonce  uint64 // tells this job's groups from those of another with its token
	groups int
}

// Install is a core.Extension. It must follow those whose executors come first.
func Install(e *core.Engine) error {
	e.AddExecutor(new(process).equip)
	return nil
}

func (p *process) equip(c *core.Comm) (core.Executor, error) {
	e := c.Engine()
	if e.Network.Multicast == nil || c.OneHost() || c.Size() < minRanks {
		return nil, nil
	}
	if p.nonce == 0 { // so c is the world
		nonce, err := least(c, rand.Uint64()|1)
		if err != nil {
			return nil, err
		}
		p.nonce = nonce
	}

	b := &broadcaster{process: p, comm: c}
	_, forced := e.Settings.Algorithms["bcast"]
	var limit uint64
	e.Enter()
	if !forced && p.groups < maxGroups {
		// A rank that cannot join says so with a limit of zero, and all do without.
		if group, err := e.Network.Multicast.Join(p.nonce^c.Context(), b.hear); err == nil {
			b.group, limit = group, uint64(group.Limit()-headerSize)
			p.groups++
		}
	}
	e.Leave()
	limit, err := least(c, limit)

	e.Enter()
	defer e.Leave()
	if err != nil || limit == 0 {
		b.Close()
		return nil, err
	}
	b.limit = int(limit)
	return b, nil
}

// least returns the smallest of the ranks' values.
func least(c *core.Comm, value uint64) (uint64, error) {
	values := []uint64{value}
	bytes := mem.Bytes(values)
	err := c.Start(&core.Call{
		Kind: sched.Allreduce, Dst: bytes, Src: bytes, InPlace: true, Bytes: len(bytes), Element: len(bytes),
		Type: kernel.Uint64, Op: kernel.Min, Reducer: core.Builtin(kernel.Uint64, kernel.Min),
	}).Wait()
	return values[0], err
}

// broadcaster is a communicator's core.Executor.
type broadcaster struct {
	process *process
	comm    *core.Comm
	group   transport.Group
	limit   int // on the bytes of a broadcast, the same on every rank
	early   waitingRoom
	head    [headerSize]byte
}

// Start implements core.Executor.
func (b *broadcaster) Start(x *core.Collective) bool {
	turn := b.early.reach(x.Turn())
	if x.Kind != sched.Bcast || x.Bytes == 0 || x.Bytes > b.limit {
		return false
	}
	if x.Root == b.comm.Rank() {
		datagram{turn: turn, signature: x.Signature, root: x.Root}.encodeHeader(&b.head)
		b.group.Send(b.head[:], x.Dst)
		b.comm.Engine().FlushRDMA()
	}
	x.RunWithShortcut()
	if d, ok := b.early.take(turn); ok {
		b.supply(d)
	}
	return true
}

func (b *broadcaster) hear(bytes []byte) {
	if d, ok := parse(bytes); ok && !b.early.admit(d) {
		b.supply(d)
	}
}

func (b *broadcaster) supply(d datagram) {
	b.comm.Shortcut(uint32(d.turn), d.signature, d.root, d.data)
}

// Abort implements core.Executor. It is never needed: a schedule runs for as long as the collective.
func (b *broadcaster) Abort(*core.Collective, error) {}

// Close implements core.Executor.
func (b *broadcaster) Close() {
	if b.group != nil {
		b.group.Leave()
		b.group = nil
		b.process.groups--
	}
}
