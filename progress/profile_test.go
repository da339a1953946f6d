package progress

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestProfileFollowsPhases(t *testing.T) {
	var p Profile
	for _, phase := range []struct {
		name               string
		inside             bool
		calls              uint64 // in a millisecond
		computing          bool
		switchesAtOrBefore int // the sample, from 1; or 0 for no switch
	}{
		{"short absences", false, 1000, false, 0},
		{"between the thresholds, from below", false, 70, false, 0},
		{"a whole interval away", false, 0, true, 1},
		{"between the thresholds, from above", false, 70, true, 0},
		{"short absences again", false, 1000, false, 2},
		{"long absences", false, 10, true, 32},
		{"waiting inside", true, 1, false, 64},
	} {
		var switches []int
		for sample := 1; sample <= 100; sample++ {
			if p.Sample(phase.inside, phase.calls, time.Millisecond) {
				switches = append(switches, sample)
			}
		}
		require.Equal(t, phase.computing, p.Computing(), phase.name)
		require.Len(t, switches, min(phase.switchesAtOrBefore, 1), phase.name)
		for _, sample := range switches {
			require.LessOrEqual(t, sample, phase.switchesAtOrBefore, phase.name)
		}
	}
}

// A helper that stands by slows calls down, so a communicating phase begins with few of them.
func TestProfileTellsABurstFromAPhase(t *testing.T) {
	var p Profile
	compute := func() {
		for range 50 {
			p.Sample(false, 5, time.Millisecond)
		}
		require.True(t, p.Computing())
	}
	compute()
	require.False(t, p.Sample(true, 100, time.Millisecond))
	compute()
	require.False(t, p.Sample(true, 100, time.Millisecond))
	require.True(t, p.Sample(true, 100, time.Millisecond))
}
