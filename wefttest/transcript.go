package wefttest

import (
	"bytes"
	"regexp"
	"strconv"
	"strings"
)

// maxTranscript bounds what is kept of one process's output: between half of it and all, at the end.
const maxTranscript = 8 << 20

// chatter is what a test binary prints about its own progress.
var chatter = regexp.MustCompile(`^(=== (RUN|PAUSE|CONT|NAME) |--- (PASS|SKIP): |(PASS|FAIL)?$|coverage: )`)

// A transcript is what one process printed.
type transcript struct {
	lines   []byte
	cut     bool
	verdict verdict
}

// transcripts takes a job's labelled output and sorts it by process.
type transcripts struct {
	byRank map[int]*transcript
	open   *transcript // whose line the last write left unfinished
}

func newTranscripts() *transcripts { return &transcripts{byRank: map[int]*transcript{}} }

func (all *transcripts) of(rank int) *transcript {
	if all.byRank[rank] == nil {
		all.byRank[rank] = &transcript{}
	}
	return all.byRank[rank]
}

func (all *transcripts) Write(output []byte) (int, error) {
	for text := range strings.Lines(string(output)) {
		if all.open == nil {
			label, rest, _ := strings.Cut(text, "] ")
			rank, err := strconv.Atoi(strings.TrimPrefix(label, "["))
			if err != nil {
				continue // the launcher's own remark
			}
			all.open, text = all.of(rank), rest
		}
		all.open.add(text)
		if strings.HasSuffix(text, "\n") {
			all.open = nil
		}
	}
	return len(output), nil
}

func (tr *transcript) add(text string) {
	tr.lines = append(tr.lines, text...)
	if strings.HasSuffix(text, "\n") {
		start := bytes.LastIndexByte(tr.lines[:len(tr.lines)-1], '\n') + 1
		line := tr.lines[start : len(tr.lines)-1]
		if number, found := bytes.CutPrefix(line, []byte(verdictPrefix)); found {
			v, _ := strconv.Atoi(string(number)) // or else it stays undecided
			tr.verdict, tr.lines = verdict(v), tr.lines[:start]
		} else if chatter.Match(line) {
			tr.lines = tr.lines[:start]
		}
	}
	if len(tr.lines) > maxTranscript {
		tr.lines, tr.cut = bytes.Clone(tr.lines[len(tr.lines)-maxTranscript/2:]), true
	}
}

func (tr *transcript) text() string {
	text := strings.TrimSuffix(string(tr.lines), "\n")
	if tr.cut {
		return "(earlier output dropped)\n" + text
	}
	return text
}
