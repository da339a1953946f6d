package weft

import "github.com/weft-hpc/weft/internal/fault"

// The errors that calls wrap with their cause. Test for them with [errors.Is].
var (
	// ErrInvalid is a bad argument or setting. Nothing was touched.
	ErrInvalid = fault.ErrInvalid

	// ErrTruncated is a message longer than its receive's buffer. It filled the buffer and is consumed.
	ErrTruncated = fault.ErrTruncated

	// ErrMismatch is a collective on whose kind, root, length, element type or operator the ranks
	// disagree, or a message that is not a whole number of its receive's elements.
	ErrMismatch = fault.ErrMismatch

	// ErrCanceled is a receive that [Request.Cancel] withdrew.
	ErrCanceled = fault.ErrCanceled

	// ErrClosed is a call on a closed communicator or window, or one that Close cut short.
	ErrClosed = fault.ErrClosed
)

// RankError reports that a peer died, failed or left. Its field Rank is that peer's rank in the
// world, and Err the cause. Calls return it as a pointer, for [errors.As].
type RankError = fault.RankError
