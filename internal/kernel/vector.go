package kernel

//go:generate go -C ../../tools run ./kernelgen ../internal/kernel

// blockSize is the unit, in bytes, in which vector kernels work.
const blockSize = 64

// A blockFunc is a Func over a positive multiple of blockSize bytes.
type blockFunc func(dst, left, right *byte, bytes int)

// A variant is the kernels for one instruction set. It lacks those for which the set is no help.
type variant struct {
	name    string
	kernels *[typeCount][opCount]blockFunc
}

// accelerated returns t with the kernels of the variants, of which later ones take precedence.
func (t *table) accelerated(variants ...variant) table {
	fast := *t
	for _, v := range variants {
		for element := range typeCount {
			for op, blocks := range &v.kernels[element] {
				if blocks != nil {
					fast[element][op] = withTail(blocks, t[element][op])
				}
			}
		}
	}
	return fast
}

// withTail returns a Func that gives whole blocks to the vector kernel and the rest to the plain one.
func withTail(blocks blockFunc, plain Func) Func {
	return func(dst, left, right []byte) {
		if len(dst) < blockSize {
			plain(dst, left, right)
			return
		}
		whole := len(dst) &^ (blockSize - 1)
		blocks(&dst[0], &left[:whole][0], &right[:whole][0], whole)
		if whole < len(dst) {
			plain(dst[whole:], left[whole:], right[whole:])
		}
	}
}
