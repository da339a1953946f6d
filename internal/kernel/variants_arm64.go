package kernel

// vectorVariants returns NEON, which Go requires of every arm64 processor.
func vectorVariants() []variant {
	return []variant{{"NEON", &blocksNEON}}
}
