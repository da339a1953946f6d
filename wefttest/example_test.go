package wefttest_test

import (
	"testing"

	"github.com/weft-hpc/weft"
	"github.com/weft-hpc/weft/nbc"
	"github.com/weft-hpc/weft/wefttest"
)

// This is the whole of a test function that checks a reduction over four ranks on two hosts.
func ExampleRun() {
	_ = func(t *testing.T) {
		wefttest.Run(t, 4, func(t *testing.T, world *weft.Comm) {
			sum := []int{world.Rank()}
			if err := nbc.Allreduce(world, sum, sum, weft.Sum).Wait(); err != nil {
				t.Fatal(err)
			}
			if sum[0] != 6 {
				t.Errorf("the sum is %d, want 6", sum[0])
			}
		}, wefttest.Hosts(2))
	}
}
