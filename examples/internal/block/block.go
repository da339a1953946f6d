// Package block divides a range of indices among ranks, in contiguous and nearly equal parts.
package block

// Range returns the indices from first up to end that are a rank's part of n.
func Range(n, rank, ranks int) (first, end int) {
	return n * rank / ranks, n * (rank + 1) / ranks
}

// Split cuts s, which holds items of width elements each, into every rank's part.
func Split[T any](s []T, width, ranks int) [][]T {
	parts := make([][]T, ranks)
	for rank := range parts {
		first, end := Range(len(s)/width, rank, ranks)
		parts[rank] = s[first*width : end*width]
	}
	return parts
}
