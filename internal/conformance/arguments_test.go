package conformance

import (
	"errors"
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-hpc/weft"
	"github.com/weft-hpc/weft/nbc"
	"github.com/weft-hpc/weft/progress"
	"github.com/weft-hpc/weft/rma"
)

var argumentChecks = []check{
	{"messages", badMessages},
	{"collectives", badCollectives},
	{"windows", onEachMemory(badWindowCalls)},
	{"constructors", badConstructors},
	{"alloc", allocAndFree},
	{"elements of no size", emptyElements},
}

func second[T any](_ T, err error) error { return err }

// allAre checks the errors of calls, which were made in the order written.
func allAre(t *testing.T, want error, calls map[string]error) {
	t.Helper()
	for name, err := range calls {
		if want == nil {
			assert.NoError(t, err, name)
		} else {
			assert.ErrorIs(t, err, want, name)
		}
	}
}

// stillWorks checks that the ranks are in step, and that no stray message is on its way.
func stillWorks(t *testing.T, c *weft.Comm) {
	t.Helper()
	left, right := neighbours(c)
	got := []int{-1, -1}
	sent := weft.Isend(c, []int{c.Rank()}, right, 77)
	status, err := weft.Recv(c, got, weft.AnySource, weft.AnyTag)
	ok(t, errors.Join(err, sent.Wait()))
	require.Equal(t, weft.Status{Source: left, Tag: 77, Count: 1}, status)
	ok(t, trial{c: c, n: 5}.prefixSum(nbc.Allreduce, c.Size()).finish())
}

func badMessages(t *testing.T, c *weft.Comm) {
	type nested struct{ Inner [2]struct{ Name string } }
	_, right := neighbours(c)
	buf := []int{42}
	_, _, recvAlloc := weft.RecvAlloc[int](c, c.Size(), 0)
	allAre(t, weft.ErrInvalid, map[string]error{
		"to -1":                      weft.Send(c, buf, -1, 0),
		"to Size":                    weft.Isend(c, buf, c.Size(), 0).Wait(),
		"to AnySource":               weft.Send(c, buf, weft.AnySource, 0),
		"to a rank that wraps":       weft.Send(c, buf, 1<<32, 0),
		"tag -1":                     weft.Send(c, buf, right, -1),
		"tag too large":              weft.Send(c, buf, right, math.MaxInt32+1),
		"sending AnyTag":             weft.Send(c, buf, right, weft.AnyTag),
		"from -1":                    second(weft.Recv(c, buf, -1, 0)),
		"from AnyTag":                second(weft.Recv(c, buf, weft.AnyTag, 0)),
		"receiving tag -1":           weft.Irecv(c, buf, 0, -1, nil).Wait(),
		"AnySource as a tag":         second(weft.Probe[int](c, 0, weft.AnySource)),
		"RecvAlloc":                  recvAlloc,
		"Sendrecv with a bad source": second(weft.Sendrecv(c, buf, -1, []int{1}, right, 0)),
		"Sendrecv with a bad target": second(weft.Sendrecv(c, buf, right, []int{1}, -1, 0)),
		"pointers":                   weft.Send(c, []*int{nil}, right, 0),
		"nested strings":             weft.Isend(c, []nested{}, right, 0).Wait(),
		"slices":                     second(weft.Recv(c, [][]int{nil}, 0, 0)),
		"interfaces":                 weft.Irecv(c, []any{nil}, 0, 0, nil).Wait(),
		"nil communicator":           weft.Send(nil, buf, 0, 0),
	})
	require.Equal(t, []int{42}, buf)
	stillWorks(t, c)
}

func badCollectives(t *testing.T, c *weft.Comm) {
	size, me := c.Size(), c.Rank()
	buf := repeat(42, 4*size+1)
	a, b, all := buf[:2], buf[2:4], buf[:2*size]
	_, right := neighbours(c)
	each := func(s []int) [][]int { return repeat(s, size) }
	allAre(t, weft.ErrInvalid, map[string]error{
		"root -1":                   nbc.Bcast(c, a, -1).Wait(),
		"root Size":                 nbc.Reduce(c, a, b, weft.Sum, size).Wait(),
		"root NoRank":               nbc.Gather(c, all, a, weft.NoRank).Wait(),
		"pointers":                  nbc.Bcast(c, []string{""}, 0).Wait(),
		"zero Op":                   nbc.Allreduce(c, a, b, 0).Wait(),
		"unknown Op":                nbc.Allreduce(c, a, b, 200).Wait(),
		"Replace":                   nbc.Scan(c, a, b, weft.Replace).Wait(),
		"NoOp":                      nbc.Exscan(c, a, b, weft.NoOp).Wait(),
		"Xor of floats":             nbc.Allreduce[float64](c, nil, nil, weft.Xor).Wait(),
		"Min of complex numbers":    nbc.Allreduce(c, []complex64{0}, []complex64{0}, weft.Min).Wait(),
		"nil combine":               nbc.AllreduceFunc(c, a, b, nil).Wait(),
		"unequal lengths":           nbc.Allreduce(c, a, b[:1], weft.Sum).Wait(),
		"too few blocks":            nbc.Allgather(c, all[1:], []int{1, 2}).Wait(),
		"too many blocks":           nbc.Scatter(c, []int{0}, buf, me).Wait(),
		"blocks that do not divide": nbc.Alltoall(c, buf, buf).Wait(),
		"ReduceScatter":             nbc.ReduceScatter(c, []int{0}, all, weft.Sum).Wait(),
		"shifted overlap":           nbc.Allreduce(c, a, buf[1:3], weft.Sum).Wait(),
		"shifted Alltoall":          nbc.Alltoall(c, all, buf[1:][:len(all)]).Wait(),
		"another rank's block":      nbc.Allgather(c, all, all[2*right:][:2]).Wait(),
		"too few slices":            nbc.Alltoallv(c, each(nil)[1:], each(nil)).Wait(),
		"too few slices to make":    nbc.AllgathervAlloc(c, nil, a).Wait(),
		"own lengths":               nbc.Gatherv(c, each(nil), a, me).Wait(),
		"dst slices overlap":        nbc.Allgatherv(c, each(a), b).Wait(),
		"dst is another's src":      nbc.Scatterv(c, a, each(a), me).Wait(),
		"Alltoallv into one slice":  nbc.Alltoallv(c, each(a), each(b)).Wait(),
		"nil communicator":          nbc.Barrier(nil).Wait(),
	})
	require.Equal(t, repeat(42, len(buf)), buf)
	stillWorks(t, c)
}

func badWindowCalls(t *testing.T, c *weft.Comm, m memory) {
	w, floats := window[int](t, c, m, 8), window[float64](t, c, m, 1)
	_, to := neighbours(c)
	buf := []int{1, 2, 3, 4}
	stride := func(count, block, local, remote int) rma.Stride {
		return rma.Stride{Count: count, Block: block, Local: local, Remote: remote}
	}
	allAre(t, weft.ErrInvalid, map[string]error{
		"rank -1":                  w.Put(buf, -1, 0),
		"rank Size":                w.Get(buf, c.Size(), 0),
		"offset -1":                w.Put(buf, to, -1),
		"past the end":             w.Put(buf, to, 5),
		"nothing past the end":     w.Put(nil, to, 9),
		"an offset that wraps":     w.Put(buf, to, 1<<61),
		"Iput":                     w.Iput(buf, to, 5).Wait(),
		"Iget":                     w.Iget(buf, to, 5).Wait(),
		"Accumulate":               w.Accumulate(buf, to, 5, weft.Sum),
		"zero Op":                  w.Accumulate(buf, to, 0, 0),
		"unknown Op":               second(w.FetchOp(1, to, 0, 200)),
		"Or of floats":             floats.Accumulate([]float64{1}, to, 0, weft.Or),
		"FetchOp":                  second(w.FetchOp(1, to, 8, weft.Sum)),
		"CompareAndSwap":           second(w.CompareAndSwap(0, 1, to, 8)),
		"old and src differ":       w.GetAccumulate(buf[:1], buf[1:], to, 0, weft.Sum),
		"the last offset":          w.AccumulateAt(buf, to, []int{0, 1, 2, 8}, weft.Sum),
		"too few offsets":          w.AccumulateAt(buf, to, []int{0}, weft.Sum),
		"negative stride":          w.PutStrided(buf, to, 7, stride(2, 1, 1, -1)),
		"stride past the window":   w.PutStrided(buf, to, 0, stride(3, 1, 1, 4)),
		"stride past the buffer":   w.GetStrided(buf, to, 0, stride(3, 1, 2, 1)),
		"a stride that wraps":      w.AccumulateStrided(buf, to, 0, stride(5, 1, 0, 1<<62), weft.Sum),
		"runs that overlap":        w.PutStrided(buf, to, 0, stride(2, 2, 2, 1)),
		"signal -1":                w.PutSignal(buf, to, 0, -1),
		"signal too large":         w.WaitSignal(rma.Signals, 0),
		"PutSignal past the end":   w.PutSignal(buf, to, 5, 0),
		"Flush":                    w.Flush(-1),
		"FlushLocal":               w.FlushLocal(c.Size()),
		"Lock":                     w.Lock(-1),
		"Unlock with no Lock":      w.Unlock(to),
		"RUnlock with no RLock":    w.RUnlock(to),
		"Post":                     w.Post(to, c.Size()),
		"Start":                    w.Start(-1),
		"Complete with no Start":   w.Complete(),
		"Wait with no Post":        w.Wait(),
		"an unknown progress mode": w.SetProgress(progress.Ghost + 1),
	})
	const none = weft.NoRank
	allAre(t, nil, map[string]error{
		"nothing at the end": w.Put(nil, to, 8),
		"transfers": errors.Join(w.Put(buf, none, 99), w.Get(buf, none, 0), w.Iput(buf, none, 0).Wait(), w.Iget(buf, none, 0).Wait(),
			w.PutStrided(buf, none, 0, stride(2, 1, 1, 1)), w.PutSignal(buf, none, 0, 0)),
		"atomics": errors.Join(w.Accumulate(buf, none, 0, weft.Sum), w.AccumulateAt(buf, none, buf, weft.Sum),
			w.GetAccumulate(buf, buf, none, 0, weft.Sum), second(w.FetchOp(1, none, 0, weft.Sum))),
		"synchronisation": errors.Join(w.Flush(none), w.FlushLocal(none), w.Lock(none), w.Unlock(none),
			w.Post(none), w.Start(none), w.Complete(), w.Wait()),
	})
	ok(t, w.Fence())
	require.Equal(t, make([]int, 8), w.Local())
	require.Equal(t, []int{1, 2, 3, 4}, buf)
	ended, _ := w.Signal(0, 1).Test()
	require.False(t, ended)
	barrier(t, c)
}

func badConstructors(t *testing.T, c *weft.Comm) {
	allAre(t, weft.ErrInvalid, map[string]error{
		"negative length":  second(rma.Allocate[int](c, -1)),
		"absurd length":    second(rma.Allocate[int](c, math.MaxInt/4)),
		"pointers":         second(rma.Create(c, []*int{nil})),
		"huge elements":    second(rma.Allocate[[rma.MaxElement + 1]byte](c, 0)),
		"unknown mode":     second(rma.Allocate[int](c, 1, rma.WithProgress(99))),
		"nil communicator": second(rma.Allocate[int](nil, 1)),
	})
	_, last := ends(c)
	if c.Rank() == last {
		require.ErrorIs(t, second(rma.Allocate[int](c, -1)), weft.ErrInvalid)
		require.ErrorIs(t, second(rma.Allocate[float64](c, 1)), weft.ErrMismatch)
		require.ErrorIs(t, second(c.Dup()), weft.ErrMismatch)
	} else {
		require.ErrorIs(t, second(rma.Allocate[int](c, 1)), weft.ErrMismatch)
		require.ErrorIs(t, second(rma.Allocate[int](c, 1)), weft.ErrMismatch)
		require.ErrorIs(t, second(c.Split(0, 0)), weft.ErrMismatch)
	}
	stillWorks(t, c)
}

func allocAndFree(t *testing.T, c *weft.Comm) {
	// Ranks differ in how often they call, since neither call is a collective.
	for range 2 + c.Rank() {
		for _, n := range []int{0, 1, 1000, long / 8} {
			buf, err := weft.Alloc[int64](c, n)
			ok(t, err)
			same(t, make([]int64, n), buf, "also when the memory has been used")
			copy(buf, pattern[int64](n))
			ok(t, weft.Free(c, buf))
		}
	}
	buf, err := weft.Alloc[int](c, 100)
	ok(t, err)
	allAre(t, weft.ErrInvalid, map[string]error{
		"negative length": second(weft.Alloc[int](c, -1)),
		"absurd length":   second(weft.Alloc[int](c, math.MaxInt)),
		"pointers":        second(weft.Alloc[*int](c, 1)),
		"not from Alloc":  weft.Free(c, make([]int, 100)),
		"a part":          weft.Free(c, buf[1:]),
	})
	ok(t, weft.Free(c, buf))
	require.ErrorIs(t, weft.Free(c, buf), weft.ErrInvalid, "twice")
}

func emptyElements(t *testing.T, c *weft.Comm) {
	left, right := neighbours(c)
	buf := make([]struct{}, c.Size())
	w := window[struct{}](t, c, allocated, len(buf))
	sent := weft.Isend(c, buf, right, 1)
	_, _, err := weft.RecvAlloc[struct{}](c, left, 1)
	allAre(t, nil, map[string]error{
		"messages":    errors.Join(err, sent.Wait(), second(weft.Sendrecv(c, buf, left, buf, right, 0))),
		"collectives": weft.WaitAll(nbc.Alltoall(c, buf, buf), nbc.AllreduceFunc(c, buf, buf, func(_, _ []struct{}) {})),
		"windows": errors.Join(w.Put(buf, right, 0), w.AccumulateAt(buf[:1], right, []int{1}, weft.Replace),
			second(w.FetchOp(struct{}{}, right, 0, weft.Replace)), w.Fence()),
	})
	stillWorks(t, c)
}
