// Package trace records what each process of a job does, and merges the records into one timeline.
//
// A process's file is lines of JSON: a Header, and then one record for each event. It is a stored
// format. Adding a field, a track or a name keeps the version.
package trace

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
)

const (
	formatName = "weft-trace"
	version    = 1
	suffix     = ".weft"

	maxError = 2 << 10 // bytes of an error's text
	maxLine  = 64 << 10

	// maxTime, in nanoseconds, is 36 years. It keeps sums of times from overflowing.
	maxTime = 1 << 60
)

// Header says whose file this is.
type Header struct {
	Format  string `json:"format"`
	Version int    `json:"version"`
	Origin  int64  `json:"origin"` // Unix nanoseconds at time zero

	Job       string `json:"job"`
	Process   int    `json:"process"`
	Processes int    `json:"processes"`
	Rank      int    `json:"rank"` // in the world; -1 for a ghost
	Hostname  string `json:"hostname"`
	Clock     int    `json:"clock"` // equal for the processes of one machine
}

// A Track is a row of a process's timeline.
type Track string

// The tracks.
const (
	Phases      Track = "phase"
	Messages    Track = "messages"
	Collectives Track = "collectives"
	Windows     Track = "windows"
	Waits       Track = "waits"
	Progress    Track = "progress"
)

// A record begins a span, ends one, or is a whole one. That of a process leaving in order is Closed.
type record struct {
	At     int64            `json:"at"` // nanoseconds since the header's Origin
	Begin  Span             `json:"begin"`
	End    Span             `json:"end"`
	For    int64            `json:"for"`
	Track  Track            `json:"track"`
	Name   string           `json:"name"`
	Args   map[string]int64 `json:"args"`
	Error  string           `json:"error"`
	Closed bool             `json:"closed"`
}

var errNoHeader = errors.New("it does not begin with a trace's header")

type reader struct {
	lines *bufio.Reader
	line  int
}

func newReader(from io.Reader) (*reader, Header, error) {
	r := &reader{lines: bufio.NewReaderSize(from, maxLine)}
	// Another version's header may have other types, so the version is read alone first.
	var stamp struct {
		Format  string
		Version int
	}
	var h Header
	line, err := r.nextLine()
	switch {
	case err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, bufio.ErrBufferFull):
		return nil, h, err
	case json.Unmarshal(line, &stamp) != nil || stamp.Format != formatName:
		return nil, h, errNoHeader
	case stamp.Version != version:
		return nil, h, fmt.Errorf("it has format version %d, and this weft reads %d: use the weft command of the Weft that wrote it",
			stamp.Version, version)
	case json.Unmarshal(line, &h) != nil || h.Process < 0 || h.Process >= h.Processes || h.Origin < 0:
		return nil, h, errNoHeader
	}
	return r, h, nil
}

// nextLine gives io.EOF for a last line that has no end, which is how a killed process leaves it.
func (r *reader) nextLine() ([]byte, error) {
	r.line++
	line, err := r.lines.ReadSlice('\n')
	if err != nil {
		return nil, err
	}
	return bytes.TrimSpace(line), nil
}

// each visits the records up to the file's end, or up to the damage that it returns.
func (r *reader) each(visit func(*record)) error {
	for {
		var rec record
		line, err := r.nextLine()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err == nil {
			err = json.Unmarshal(line, &rec)
		}
		if err == nil && (min(rec.At, rec.For) < 0 || max(rec.At, rec.For) > maxTime) {
			err = errors.New("a time is out of range")
		}
		if err != nil {
			return fmt.Errorf("line %d: %w", r.line, err)
		}
		visit(&rec)
	}
}
