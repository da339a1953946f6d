package nbc_test

import (
	"os"
	"os/exec"
	"runtime"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft-hpc/weft"
	"github.com/weft-hpc/weft/nbc"
	"github.com/weft-hpc/weft/wefttest"
)

func alone(t *testing.T) *weft.Comm {
	world, err := weft.Init()
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, world.Close()) })
	return world
}

func TestInvalidStepSpoilsSchedule(t *testing.T) {
	type schedule = *nbc.Schedule[float64]
	world, buf := alone(t), []float64{1, 2, 3, 4}
	a, b, across := buf[:2], buf[2:], buf[1:3]
	for cause, build := range map[string]func(s schedule){
		"Send in round 0 of a Schedule: rank 1 is not": func(s schedule) { s.Send(a, 1) },
		"Recv in round 1 of a Schedule: rank":          func(s schedule) { s.Copy(a, b); s.Then(); s.Recv(a, weft.AnySource) },
		"2 and 4 elements":                             func(s schedule) { s.Copy(a, buf) },
		"2 and 1 elements":                             func(s schedule) { s.Reduce(a, b[:1], weft.Sum) },
		"1 and 2 elements":                             func(s schedule) { s.Send(a, 0); s.Recv(b[:1], 0) },
		"Xor cannot reduce":                            func(s schedule) { s.Reduce(a, b, weft.Xor) },
		"combine is nil":                               func(s schedule) { s.ReduceFunc(a, b, nil) },
		"acc and next overlap":                         func(s schedule) { s.Reduce(a, across, weft.Sum) },
		"Send in round 0 of a Schedule: it uses":       func(s schedule) { s.Recv(a, 0); s.Send(across, 0) },
		"Recv in round 0 of a Schedule: it uses":       func(s schedule) { s.Recv(a, 0); s.Recv(across, 0) },
		"still being sent":                             func(s schedule) { s.Send(a, 0); s.Copy(across, b) },
		"must pair up within a round":                  func(s schedule) { s.Send(a, 0); s.Then(); s.Recv(b, 0) },
		"after Start":                                  func(s schedule) { _ = s.Start().Wait(); s.Copy(a, b) },
	} {
		s := nbc.NewSchedule[float64](world)
		build(s)
		s.Copy(buf[:1], buf[3:])
		require.ErrorContains(t, s.Err(), cause)
		for range 2 {
			require.ErrorIs(t, s.Start().Wait(), weft.ErrInvalid, cause)
		}
		require.Equal(t, []float64{1, 2, 3, 4}, buf, cause)
	}
	require.ErrorIs(t, nbc.Halo(nil, nbc.Shift[int]{}).Start().Wait(), weft.ErrInvalid)
	require.ErrorIs(t, nbc.Halo(world, nbc.Shift[string]{}).Start().Wait(), weft.ErrInvalid)
	require.NoError(t, nbc.Barrier(world).Wait())
}

func TestLocalStepsMayAlias(t *testing.T) {
	const n = 100_000 // several pieces
	buf := make([]int, n+1)
	for i := range buf {
		buf[i] = i
	}
	want := slices.Concat([]int{0}, buf[:n])
	s := nbc.NewSchedule[int](alone(t))
	s.Copy(buf[1:], buf[:n])
	s.Reduce(buf, buf, weft.Sum)
	s.ReduceFunc(buf, buf, func(acc, next []int) {
		for i := range acc {
			acc[i] *= 3
			acc[i] -= next[i]
		}
	})
	require.NoError(t, s.Start().Wait())
	for i := range want {
		want[i] *= 4
	}
	require.True(t, slices.Equal(want, buf))
}

// Whichever ranks were to do the combining, none hangs or gets a result without the dead one's share.
func TestPanicInCombineFailsTheOthers(t *testing.T) {
	for hosts := 1; hosts <= 3; hosts += 2 {
		wefttest.Run(t, 3, func(t *testing.T, world *weft.Comm) {
			buf := []int{1}
			err := nbc.ReduceFunc(world, buf, buf, func(_, _ []int) {
				if world.Rank() == 1 {
					panic("no such element")
				}
			}, 1).Wait()
			if err == nil {
				err = nbc.Barrier(world).Wait()
			}
			var dead *weft.RankError
			require.ErrorAs(t, err, &dead)
			require.Equal(t, 1, dead.Rank)
		}, wefttest.Hosts(hosts), wefttest.MayDie(1))
	}
}

func TestCombineThatDoesNotReturnEndsTheProcess(t *testing.T) {
	const variable = "WEFT_TEST_COMBINE"
	exits := map[string]func(){"no such element": func() { panic("no such element") }, "its goroutine exited": runtime.Goexit}
	if exit := exits[os.Getenv(variable)]; exit != nil {
		defer func() { _ = recover() }()
		s := nbc.NewSchedule[int](alone(t))
		s.ReduceFunc([]int{1}, []int{2}, func(_, _ []int) { exit() })
		_ = s.Start().Wait()
		return
	}
	for cause := range exits {
		child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$", "-test.timeout=1m")
		child.Env = append(os.Environ(), variable+"="+cause)
		output, err := child.CombinedOutput()
		require.Error(t, err)
		require.Contains(t, string(output), "in a combine function: "+cause)
		require.Contains(t, string(output), "schedule_test.go")
	}
}
