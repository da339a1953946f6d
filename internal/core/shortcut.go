package core

import "github.com/weft-hpc/weft/internal/mem"

// shortcut is the state of a Bcast whose data may also reach a rank by another way than its schedule.
type shortcut struct {
	allowed bool // so a rank that this one sends to may have finished, and even left
	taken   bool // Dst is complete, and receives are needless
}

// RunWithShortcut runs a Bcast's usual schedule and finishes it, but lets Shortcut stand in for its
// receives. Every rank must do so. The caller holds the lock.
func (x *Collective) RunWithShortcut() {
	x.shortcut.allowed = true
	x.Run(x.comm.schedule(x.Call), nil)
}

// Shortcut gives the root's data to the Bcast of a turn, which then only has to pass it on. It does
// nothing unless that is in flight and agrees with the root's call: the schedule finds and reports
// disagreements. The caller holds the lock.
func (c *Comm) Shortcut(turn, signature uint32, root int, data []byte) {
	x, _ := c.at(turn)
	if x == nil || x.err != nil || x.shortcut != (shortcut{allowed: true}) ||
		x.Signature != signature || x.Root != root || root == c.rank || len(x.Dst) != len(data) {
		return
	}
	x.shortcut.taken = true
	mem.Copy(x.Dst, data)
	x.waiting++
	for _, r := range x.transfers {
		if !r.ended() && r.op.entry.Queued() {
			r.op.withdraw(nil)
		}
	}
	x.advance()
}
