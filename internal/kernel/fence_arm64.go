package kernel

// Fence orders all the caller's earlier loads and stores before all its later ones. An atomic addition
// would not: without the LSE instructions, later plain accesses may overtake it.
func Fence()
