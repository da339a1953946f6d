package nbc

import "github.com/weft-hpc/weft"

// Shift is one direction of a neighbour exchange: Src goes to the rank To, while Dst comes from the
// rank From on the opposite side. Either may be weft.NoRank, as at the edge of a grid.
type Shift[T any] struct {
	Dst  []T
	From int
	Src  []T
	To   int
}

// Halo returns a schedule that makes all the shifts at once. Every rank lists its directions in the
// same order. That tells them apart where one rank is the neighbour on several sides, or its own, as
// on a small periodic grid.
//
// To fill corners too, go on with [Schedule.Then] and [Schedule.Exchange] for each further dimension.
func Halo[T any](c *weft.Comm, shifts ...Shift[T]) *Schedule[T] {
	s := NewSchedule[T](c)
	s.Exchange(shifts...)
	return s
}

// Exchange adds shifts to the round, as for [Halo].
func (s *Schedule[T]) Exchange(shifts ...Shift[T]) {
	for _, shift := range shifts {
		s.Recv(shift.Dst, shift.From)
	}
	for _, shift := range shifts {
		s.Send(shift.Src, shift.To)
	}
}
