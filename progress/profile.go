package progress

import "time"

// Profile tells a program's phases apart: computing, when its absences from Weft are long enough to
// pay for a helper standing by, and communicating, when they are not.
//
// It samples, so that calls read no clock. The share of samples that find the program outside Weft
// gives the time that it spends there, and dividing by its calls gives the mean absence. The zero
// Profile is in a communicating phase.
type Profile struct {
	outside   float64 // decaying sums, in nanoseconds and in calls
	calls     float64
	hurried   int // samples in a row with too many calls for long absences
	computing bool
}

// Between the two thresholds the phase stays as it is.
const (
	computingAbove     = 25 * time.Microsecond
	communicatingBelow = 8 * time.Microsecond

	// decay gives the profile a memory of about eight samples.
	decay = 7.0 / 8

	// After this many hurried samples, the absences before them are forgotten. A single one may be
	// just a burst between two absences.
	forgetAfter = 2
)

// Sample records that the program is now inside Weft or not, and that it has made so many calls in
// the interval since the last sample. It reports whether the phase has changed.
func (p *Profile) Sample(inside bool, calls uint64, interval time.Duration) (changed bool) {
	if p.hurried++; time.Duration(calls)*computingAbove <= interval {
		p.hurried = 0
	} else if p.hurried == forgetAfter && p.computing {
		p.outside, p.calls = 0, 0
	}
	p.outside *= decay
	p.calls = p.calls*decay + float64(calls)
	if !inside {
		p.outside += float64(interval)
		if calls == 0 {
			// A whole interval without a call outweighs any burst before it.
			p.calls = min(p.calls, 1)
		}
	}
	was := p.computing
	switch absence := time.Duration(p.outside / max(p.calls, 1)); {
	case absence > computingAbove:
		p.computing = true
	case absence < communicatingBelow:
		p.computing = false
	}
	return p.computing != was
}

// Computing reports whether the program is in a computing phase.
func (p *Profile) Computing() bool { return p.computing }
