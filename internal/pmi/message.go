// Package pmi speaks PMI-1, the line protocol by which a launcher gives its processes a key-value
// store and a barrier. Hydra, Flux and Slurm's pmi2 plugin serve it; Flux's RFC 13 describes it.
package pmi

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"strings"
)

// The variables by which a launcher hands a process its connection and its place.
const (
	FDVariable   = "PMI_FD"
	RankVariable = "PMI_RANK"
	SizeVariable = "PMI_SIZE"
)

// maxLine bounds what either side reads as one message.
const maxLine = 4096

// A message is the key=value fields of one line.
type message map[string]string

func newReader(r io.Reader) *bufio.Reader { return bufio.NewReaderSize(r, maxLine) }

func readMessage(r *bufio.Reader) (message, error) {
	line, err := r.ReadSlice('\n')
	if errors.Is(err, bufio.ErrBufferFull) {
		return nil, fmt.Errorf("a PMI line is longer than %d bytes", maxLine)
	}
	if err != nil {
		return nil, err
	}
	return parse(string(line))
}

// parse splits a line. A word with no "=" continues the field before it, since launchers put spaces
// in their explanations.
func parse(line string) (message, error) {
	m := message{}
	last := ""
	for word := range strings.FieldsSeq(line) {
		key, value, isField := strings.Cut(word, "=")
		switch {
		case isField && key != "":
			m[key], last = value, key
		case last != "":
			m[last] += " " + word
		default:
			return nil, fmt.Errorf("%.80q is not a PMI line", line)
		}
	}
	if m["cmd"] == "" {
		return nil, fmt.Errorf("the PMI line %.80q has no command", line)
	}
	return m, nil
}

// refusal returns the error that a reply carries. No rc means success.
func (m message) refusal() error {
	switch rc := m["rc"]; {
	case rc == "" || rc == "0":
		return nil
	case m["msg"] != "":
		return errors.New(strings.ReplaceAll(m["msg"], "_", " "))
	default:
		return fmt.Errorf("the launcher answered %s with code %s", m["cmd"], rc)
	}
}

// refuse formats a reply that refusal reads as why.
func refuse(cmd, why string) string {
	return fmt.Sprintf("cmd=%s rc=-1 msg=%s", cmd, strings.NewReplacer(" ", "_", "=", "_", "\n", "_").Replace(why))
}
