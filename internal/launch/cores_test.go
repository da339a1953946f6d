package launch

import (
	"fmt"
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestShares(t *testing.T) {
	// Two sockets with interleaved cores, whose second threads are CPUs 4 to 7.
	cpus := []int{0, 1, 2, 3, 4, 5, 6, 7}
	coreOf := func(cpu int) core { return core{cpu % 2, cpu % 4} }
	for _, c := range []struct {
		spec   Spec
		budget int
		want   []portion
	}{
		{Spec{Ranks: 2, Bind: true}, 8, []portion{{[]int{0, 4, 2, 6}, 5}, {[]int{1, 5, 3, 7}, 5}}},
		{Spec{Ranks: 2, Bind: true}, 2, []portion{{[]int{0, 4, 2, 6}, 2}, {[]int{1, 5, 3, 7}, 2}}},
		{Spec{Ranks: 3, Bind: true}, 8, []portion{{[]int{0, 4}, 3}, {[]int{2, 6}, 3}, {[]int{1, 5, 3, 7}, 5}}},
		{Spec{Ranks: 1, Ghosts: 1, Bind: true}, 8, []portion{{[]int{0, 4, 2, 6, 1, 5}, 7}, {[]int{3, 7}, 2}}},
		{Spec{Ranks: 5, Bind: true}, 8, []portion{{[]int{0}, 2}, {[]int{4, 2}, 3}, {[]int{6}, 2}, {[]int{1, 5}, 3}, {[]int{3, 7}, 3}}},
		{Spec{Ranks: 2}, 8, []portion{{cpus, 5}, {cpus, 5}}},
	} {
		require.Equal(t, c.want, share(c.spec, cpus, c.budget, coreOf), "%+v", c.spec)
	}
	for _, p := range share(Spec{Ranks: 9, Bind: true}, cpus, 8, coreOf) {
		require.Equal(t, portion{cpus, 2}, p)
	}
}

func TestRanksAreBoundAndTheCallerIsNot(t *testing.T) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	t.Setenv("GOMAXPROCS", "")
	cpus, err := allowedCPUs()
	require.NoError(t, err)
	var want []string
	for _, cpu := range cpus {
		want = append(want, fmt.Sprintln(cpu, 2))
	}
	o := shell(t, Spec{Ranks: len(cpus), Bind: true}, `echo $(grep Cpus_allowed_list /proc/self/status | cut -f 2) $GOMAXPROCS`)
	require.ElementsMatch(t, want, o.sortedLines())
	after, err := allowedCPUs()
	require.NoError(t, err)
	require.Equal(t, cpus, after)

	t.Setenv("GOMAXPROCS", "7")
	require.Equal(t, "7\n", shell(t, Spec{Ranks: 1, Bind: true}, "echo $GOMAXPROCS").stdout)
}
