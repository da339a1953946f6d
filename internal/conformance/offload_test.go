//go:build cardmodel || rdma

package conformance

import (
	"slices"
	"testing"

	"github.com/weft-hpc/weft"
)

// The tag rdma brings a device for the software executor, and cardmodel a model for the mlx5 one.
func TestOffloadedCollectives(t *testing.T) {
	executor := scaled("mlx5", "software")
	// Allreduce stays on the host, and takes its turns among the others.
	kinds := []string{"Barrier", "Bcast", "Allgather", "Allreduce"}
	s := setup{name: executor, ranks: scaled(4, 3), hosts: scaled(3, 2)}
	s.with("WEFT_NETWORK=tcp", "WEFT_OFFLOAD="+executor).run(t, func(t *testing.T, world *weft.Comm) {
		collectives = slices.DeleteFunc(collectives, func(k collective) bool { return !slices.Contains(kinds, k.name) })
		runChecks(t, world, collectiveChecks)
	})
}
