package weft

import "github.com/weft-hpc/weft/internal/core"

// Comm is a communicator: an ordered group of ranks, whose messages and collectives never meet
// those of another.
type Comm core.Comm

func (c *Comm) core() *core.Comm { return (*core.Comm)(c) }

func derived(c *core.Comm, err error) (*Comm, error) { return (*Comm)(c), err }

// Rank returns the caller's place in the communicator, from 0 to Size()-1.
func (c *Comm) Rank() int { return c.core().Rank() }

// Size returns the number of ranks.
func (c *Comm) Size() int { return c.core().Size() }

// Split is a collective that makes one communicator for each color, ordered by key and then by old
// rank. A rank that gives a negative color gets nil.
func (c *Comm) Split(color, key int) (*Comm, error) { return derived(c.core().Split(color, key)) }

// SplitHost is a collective that makes one communicator for each host.
func (c *Comm) SplitHost() (*Comm, error) { return derived(c.core().SplitHost()) }

// Dup is a collective that makes another communicator of the same ranks.
func (c *Comm) Dup() (*Comm, error) { return derived(c.core().Dup(core.ForDup)) }

// Close ends this rank's operations on the communicator, and never waits for a peer's call. Sends
// are still delivered. Unmatched receives fail with [ErrClosed], as do collectives that some rank has
// not started. Closing again, or closing nil, does nothing.
//
// Closing the world closes every window and communicator, fails the other ranks' calls that need
// this one to act, and then serves them until all have left. During a panic it does not wait: the
// rank fails, as it would under [Run].
func (c *Comm) Close() error {
	if c == nil {
		return nil
	}
	return c.core().Close()
}
