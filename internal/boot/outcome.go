package boot

import (
	"errors"
	"fmt"
)

// An outcome is data or an error's text, behind a byte that says which.
const (
	outcomeData byte = iota
	outcomeError
)

var errMalformed = errors.New("a start-up message is malformed: do all ranks run the same build?")

func pack(data []byte, err error) []byte {
	if err != nil {
		text := err.Error()
		return append([]byte{outcomeError}, text[:min(len(text), maxCard)]...)
	}
	return append([]byte{outcomeData}, data...)
}

func unpack(outcome []byte) ([]byte, error) {
	switch {
	case len(outcome) == 0 || outcome[0] > outcomeError:
		return nil, errMalformed
	case outcome[0] == outcomeError:
		return nil, errors.New(string(outcome[1:]))
	}
	return outcome[1:], nil
}

// unpackAll returns every process's data, or else the lowest rank's failure.
func unpackAll(outcomes [][]byte) ([][]byte, error) {
	offers := make([][]byte, len(outcomes))
	var first error
	var others []int
	for rank, outcome := range outcomes {
		var err error
		if offers[rank], err = unpack(outcome); err != nil && first == nil {
			first = fmt.Errorf("rank %d could not start: %w", rank, err)
		} else if err != nil {
			others = append(others, rank)
		}
	}
	if len(others) > 0 {
		return nil, fmt.Errorf("%w (nor could %s)", first, nameRanks(others))
	}
	return offers, first
}

// nameRanks lists the first few of some ranks.
func nameRanks(ranks []int) string {
	const most = 8
	if len(ranks) == 1 {
		return fmt.Sprint("rank ", ranks[0])
	}
	list := fmt.Sprint("ranks ", ranks[0])
	for _, rank := range ranks[1:min(len(ranks), most)] {
		list += fmt.Sprint(", ", rank)
	}
	if len(ranks) > most {
		list += fmt.Sprintf(" and %d more", len(ranks)-most)
	}
	return list
}

// A sharedFailure reads as it does on every rank, and still matches this rank's own cause.
type sharedFailure struct {
	error
	own error
}

func (f sharedFailure) Unwrap() error { return f.own }
