package kernel

func vectorVariants() []variant { return nil }
