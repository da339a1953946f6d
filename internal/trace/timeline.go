package trace

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"strconv"
)

// An event is one of Chrome's Trace Event Format, which Perfetto reads.
type event struct {
	Name     string         `json:"name"`
	Phase    string         `json:"ph"`
	Process  int            `json:"pid"`
	Thread   int            `json:"tid"`
	Time     float64        `json:"ts"` // in microseconds
	Duration float64        `json:"dur"`
	Args     map[string]any `json:"args,omitempty"`
}

// Merge writes the job's timeline for Perfetto. It keeps what precedes a file's truncation or
// damage, and tells warn of those. Its memory grows with the spans open at once, not with time.
func (j Job) Merge(to io.Writer, warn func(error)) error {
	corrections := j.corrections()
	start := func(f file) int64 { return f.Origin - j.Origin + corrections[f.Clock] }
	first := int64(math.MaxInt64)
	for _, f := range j.files {
		first = min(first, start(f))
	}
	t := &timeline{out: bufio.NewWriter(to)}
	fmt.Fprint(t.out, `{"displayTimeUnit":"ns","traceEvents":[`)
	for _, f := range j.files {
		p := &process{timeline: t, id: f.Process + 1, start: start(f) - first, open: map[Span]slice{}, tracks: map[Track]*lanes{}}
		name := fmt.Sprintf("rank %d on %s", f.Rank, f.Hostname)
		if f.Rank < 0 {
			name = fmt.Sprintf("ghost (process %d) on %s", f.Process, f.Hostname)
		}
		p.label("process", 0, name, f.Process)
		if _, err := f.read(p.add); err != nil {
			warn(fmt.Errorf("%w; the rest of it is left out", err))
		} else if !p.closed {
			warn(fmt.Errorf("%q stops short: its process was killed, or is still running", f.path))
		}
		for _, s := range slices.Sorted(maps.Keys(p.open)) {
			p.emit(p.open[s], &record{At: p.latest, Error: "unfinished"})
		}
	}
	fmt.Fprint(t.out, "\n]}\n")
	return t.out.Flush()
}

type timeline struct {
	out       *bufio.Writer
	separator string
	threads   int
}

func (t *timeline) write(e event) {
	encoded, _ := json.Marshal(e) // it holds only strings and finite numbers
	fmt.Fprintf(t.out, "%s\n%s", t.separator, encoded)
	t.separator = ","
}

// process converts one file.
type process struct {
	*timeline
	id     int
	start  int64
	latest int64
	closed bool
	open   map[Span]slice
	tracks map[Track]*lanes
}

// The slices of one thread must nest. So a track is several threads, and each span takes a free one.
type lanes struct {
	count int
	free  []lane // the last is the next to use
}

type lane struct {
	thread int
	since  int64
}

type slice struct {
	*record
	thread int
}

var trackOrder = []Track{Phases, Collectives, Messages, Windows, Waits, Progress}

func (p *process) add(r *record) {
	p.latest = max(p.latest, r.At+r.For)
	switch s, open := p.open[r.End]; {
	case r.Closed:
		p.closed = true
	case open:
		delete(p.open, r.End)
		p.emit(s, r)
	case r.Begin != 0:
		p.open[r.Begin] = p.place(r)
	case r.End == 0:
		p.emit(p.place(r), &record{At: r.At + r.For})
	}
}

func (p *process) place(r *record) slice {
	l := p.tracks[r.Track]
	if l == nil {
		l = &lanes{}
		p.tracks[r.Track] = l
	}
	for i, free := range slices.Backward(l.free) {
		if free.since <= r.At {
			l.free = slices.Delete(l.free, i, i+1)
			return slice{r, free.thread}
		}
	}
	name := string(r.Track)
	if l.count++; l.count > 1 {
		name += " " + strconv.Itoa(l.count)
	}
	p.threads++
	thread := threadBase + p.threads
	p.label("thread", thread, name, slices.Index(trackOrder, r.Track))
	return slice{r, thread}
}

// threadBase is above every process's number: Perfetto takes a thread with such a one for its main.
const threadBase = 1 << 25

func (p *process) label(what string, thread int, name string, order int) {
	p.write(event{Name: what + "_name", Phase: "M", Process: p.id, Thread: thread, Args: map[string]any{"name": name}})
	p.write(event{Name: what + "_sort_index", Phase: "M", Process: p.id, Thread: thread, Args: map[string]any{"sort_index": order}})
}

func (p *process) emit(s slice, end *record) {
	args := map[string]any{}
	for _, r := range []*record{s.record, end} {
		for key, value := range r.Args {
			args[key] = value
		}
	}
	if delete(args, "meets"); end.Error != "" {
		args["error"] = end.Error
	}
	p.write(event{
		Name: s.Name, Phase: "X", Process: p.id, Thread: s.thread,
		Time: float64(p.start+s.At) / 1e3, Duration: float64(max(end.At-s.At, 0)) / 1e3, Args: args,
	})
	l := p.tracks[s.Track]
	l.free = append(l.free, lane{s.thread, end.At})
}
