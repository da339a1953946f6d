package board

import "github.com/weft-hpc/weft/internal/kernel"

// Outcome is what became of a collective that was tried.
type Outcome uint8

// The outcomes.
const (
	Declined Outcome = iota // nothing has happened: Start it
	Finished                // it took its turn and succeeded
	Pending                 // it took its turn, and needs an owner before any other call: see Own
)

// expressLimit is the most data that Try takes. A broadcast of that much is published in one part.
const expressLimit = minPart

// Try runs a short collective within the call, if the ranks that it needs come within so many
// pauses. Ranks in step usually do, and then nothing has to be kept or waited for.
func (b *Board) Try(c *Collective, patience int) Outcome {
	if b.tasks.Len() > 0 || b.contribution(&c.Call) > expressLimit || b.choose(&c.Call) != staged {
		return Declined
	}
	t := task{Collective: c, signature: c.Signature, turn: b.done, mode: staged}
	if !b.announceOne(&t) {
		return Declined
	}
	if !b.selfSufficient(&t) {
		if patience > 0 {
			b.lull.Wait()
			b.lull.Learn(b.hear(&t))
		}
		for ; !b.hear(&t); patience-- {
			if patience == 0 || t.err != nil {
				kept := b.spare.Get()
				*kept = t
				b.tasks.Push(kept)
				b.wakeWatchers()
				return Pending
			}
			kernel.Pause()
		}
		b.assemble(&t)
	}
	b.advance()
	return Finished
}

// Own gives the collective that Try left pending its owner.
func (b *Board) Own(owner Owner) { b.tasks.At(0).owner = owner }
