package trace

import (
	"math"
	"slices"
)

// Machines' clocks differ, but a barrier ends nowhere before it has begun everywhere. So each one
// bounds, from both sides, how far a clock is from the first machine's, and costs no extra message.

// Meeting returns the arguments of a span that ends on no process before it has begun on all the
// others that have the same arguments.
func Meeting(comm, turn int) [3]Arg { return [3]Arg{{"comm", comm}, {"turn", turn}, {"meets", 1}} }

// maxMeetings bounds the memory used: a job's later meetings are not consulted.
const maxMeetings = 1 << 16

type meetingID struct{ comm, turn int64 }

type interval struct{ from, to int64 }

// meetings visits a file's meetings that succeeded, with their times since origin.
func (f file) meetings(origin int64, visit func(meetingID, interval)) {
	open := map[Span]*record{}
	// Damage is reported when the file is read again for the timeline.
	_, _ = f.read(func(r *record) {
		if r.Begin != 0 && r.Args["meets"] != 0 {
			open[r.Begin] = r
		} else if began := open[r.End]; began != nil {
			if delete(open, r.End); r.Error == "" {
				start := f.Origin - origin
				visit(meetingID{began.Args["comm"], began.Args["turn"]}, interval{start + began.At, start + r.At})
			}
		}
	})
}

// corrections returns what to add to each clock. One that no meeting contradicts is left alone.
func (j Job) corrections() map[int]int64 {
	reference := j.files[0].Clock
	if !slices.ContainsFunc(j.files, func(f file) bool { return f.Clock != reference }) {
		return nil
	}
	met := map[meetingID]interval{} // on the reference clock: the last to begin and the first to end
	for _, f := range j.files {
		if f.Clock != reference {
			continue
		}
		f.meetings(j.Origin, func(id meetingID, span interval) {
			if known, ok := met[id]; ok {
				met[id] = interval{max(known.from, span.from), min(known.to, span.to)}
			} else if len(met) < maxMeetings {
				met[id] = span
			}
		})
	}
	bounds := map[int]interval{}
	for _, f := range j.files {
		if f.Clock == reference {
			continue
		}
		b, ok := bounds[f.Clock]
		if !ok {
			b = interval{math.MinInt64, math.MaxInt64}
		}
		f.meetings(j.Origin, func(id meetingID, span interval) {
			if there, ok := met[id]; ok {
				b = interval{max(b.from, there.from-span.to), min(b.to, there.to-span.from)}
			}
		})
		bounds[f.Clock] = b
	}
	corrections := map[int]int64{}
	for clock, b := range bounds {
		if b.from > 0 || b.to < 0 {
			corrections[clock] = b.from + (b.to-b.from)/2
		}
	}
	return corrections
}
