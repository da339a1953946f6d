package weft

// Shrink returns a communicator of the ranks that are left, in their old order. It is the one
// collective that works after a death: every survivor calls it, and all get the same answer, even if
// more ranks die meanwhile. Ranks that have closed c are left out too.
//
// A rank that dies during the call may still be a member. The new communicator then fails like any
// other, and can be shrunk in turn. c stays as it was, and is still to be closed.
//
// Shrink waits for every survivor. After a death, one that is blocked in a transfer on c with a rank
// that is in Shrink gets the death's error, so that it can follow. Close any other communicators and
// windows on which survivors may be waiting for this rank first.
//
// Launchers end a job at its first death unless told not to, as with weft run --keep-going.
func (c *Comm) Shrink() (*Comm, error) { return derived(c.core().Shrink()) }
