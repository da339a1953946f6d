// Package suite has tests that go wrong in every way that wefttest reports.
package suite

// parity is covered in full only by two ranks together.
func parity(rank int) string {
	if rank%2 == 0 {
		return "even"
	}
	return "odd"
}
