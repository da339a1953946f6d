// Package fault holds the errors that every layer reports and package weft publishes.
package fault

import (
	"errors"
	"fmt"
)

// The kinds of error, documented in package weft.
var (
	ErrInvalid   = errors.New("weft: invalid argument")
	ErrTruncated = errors.New("weft: message truncated")
	ErrMismatch  = errors.New("weft: ranks disagree")
	ErrCanceled  = errors.New("weft: receive canceled")
	ErrClosed    = errors.New("weft: closed")
)

// RankError reports that a peer died, failed or left.
type RankError struct {
	Rank int // in the world
	Err  error
}

func (e *RankError) Error() string { return fmt.Sprintf("weft: rank %d: %v", e.Rank, e.Err) }

// Unwrap returns the cause.
func (e *RankError) Unwrap() error { return e.Err }

// Invalid returns an ErrInvalid that names its cause.
func Invalid(format string, args ...any) error { return wrap(ErrInvalid, format, args) }

// Mismatch returns an ErrMismatch that names its cause.
func Mismatch(format string, args ...any) error { return wrap(ErrMismatch, format, args) }

func wrap(kind error, format string, args []any) error {
	return fmt.Errorf("%w: %w", kind, fmt.Errorf(format, args...))
}
