package conformance

import (
	"context"
	"errors"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weft-hpc/weft"
	"github.com/weft-hpc/weft/nbc"
)

var requestChecks = []check{
	{"zero", zeroRequest},
	{"same answer for all", sameAnswerForAll},
	{"done", doneChannels},
	{"context", contextLeavesInFlight},
	{"cancel", cancelWithdraws},
	{"cancel races the message", cancelRacesMessage},
	{"wait all", waitAllOutlastsErrors},
	{"wait any", waitAnyPicksTheEnded},
	{"dropped", droppedRequestsFinish},
}

func zeroRequest(t *testing.T, _ *weft.Comm) {
	var r weft.Request
	ended, err := r.Test()
	<-r.Done()
	require.True(t, ended)
	require.False(t, r.Cancel())
	ok(t, errors.Join(err, r.Wait(), r.WaitContext(t.Context()), weft.WaitAll()))
}

// waysToWait all block until a request ends, and return its error.
var waysToWait = []func(weft.Request) error{
	weft.Request.Wait,
	func(r weft.Request) error {
		ctx, cancel := context.WithCancel(context.Background())
		defer cancel()
		return r.WaitContext(ctx)
	},
	func(r weft.Request) error {
		<-r.Done()
		return r.Wait()
	},
	func(r weft.Request) error {
		for {
			if ended, err := r.Test(); ended {
				return err
			}
		}
	},
	func(r weft.Request) error {
		_, err := weft.WaitAny(r, r)
		return err
	},
}

// together runs f(0) to f(n-1) on a goroutine each, and returns their errors.
func together(n int, f func(i int) error) error {
	errs := make([]error, n)
	var group sync.WaitGroup
	for i := range n {
		group.Go(func() { errs[i] = f(i) })
	}
	group.Wait()
	return errors.Join(errs...)
}

// Later operations reuse what earlier ones leave, which must not change the earlier ones' answers.
func sameAnswerForAll(t *testing.T, c *weft.Comm) {
	left, right := neighbours(c)
	var requests []weft.Request
	want := func(i int) error { return []error{nil, weft.ErrTruncated}[i%2] }
	for i := range scaled(20, 4) {
		r := weft.Irecv(c, make([]int, 2-i%2), left, i, nil)
		requests = append(requests, r)
		answers := make([]error, len(waysToWait))
		ok(t, together(len(answers)+1, func(k int) error {
			if k == len(answers) {
				return weft.Send(c, []int{1, 2}, right, i)
			}
			answers[k] = waysToWait[k](r)
			return nil
		}))
		for _, err := range answers {
			require.ErrorIs(t, err, want(i))
		}
	}
	pending := weft.Irecv(c, []int{0}, left, 99, nil)
	for i, r := range requests {
		require.False(t, r.Cancel())
		for _, wait := range waysToWait {
			require.ErrorIs(t, wait(r), want(i))
		}
	}
	require.True(t, pending.Cancel())
}

// A goroutine that waits on a channel makes no call that could move the data.
func doneChannels(t *testing.T, c *weft.Comm) {
	left, right := neighbours(c)
	for _, n := range []int{1, long} {
		dst := make([]byte, n)
		received := weft.Irecv(c, dst, left, 0, nil).Done()
		select {
		case <-received:
			t.Fatal("done before anything was sent")
		default:
		}
		<-nbc.Barrier(c).Done()
		<-weft.Isend(c, pattern[byte](n, c.Rank()), right, 0).Done()
		<-received
		same(t, pattern[byte](n, left), dst)

		sum := trial{c: c, n: n / 4}.prefixSum(nbc.Allreduce, c.Size())
		<-sum.Done()
		ok(t, sum.verify())
	}
}

func contextLeavesInFlight(t *testing.T, c *weft.Comm) {
	left, right := neighbours(c)
	got := []int{-1}
	r := weft.Irecv(c, got, left, 0, nil)
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
	defer cancel()
	ok(t, together(3, func(int) error {
		if err := r.WaitContext(ctx); !errors.Is(err, context.DeadlineExceeded) {
			return errors.Join(errors.New("not the context's error"), err)
		}
		return nil
	}))
	require.ErrorIs(t, r.WaitContext(ctx), context.DeadlineExceeded)
	barrier(t, c)
	ok(t, weft.Send(c, []int{c.Rank()}, right, 0))
	ok(t, r.Wait())
	ok(t, r.WaitContext(ctx), "an operation that has ended keeps its own answer")
	require.Equal(t, []int{left}, got)
}

func cancelWithdraws(t *testing.T, c *weft.Comm) {
	left, right := neighbours(c)
	withdrawn, kept := make([]byte, long), make([]byte, long)
	r := weft.Irecv(c, withdrawn, weft.AnySource, weft.AnyTag, nil)
	done := r.Done()
	require.True(t, r.Cancel())
	require.False(t, r.Cancel(), "it has ended")
	<-done
	require.ErrorIs(t, r.Wait(), weft.ErrCanceled)

	fence := nbc.Barrier(c)
	require.False(t, fence.Cancel(), "a collective")
	ok(t, fence.Wait())
	sent := weft.Isend(c, pattern[byte](long, c.Rank()), right, 0)
	require.False(t, sent.Cancel(), "a send")
	_, err := weft.Probe[byte](c, left, 0)
	ok(t, err)
	r = weft.Irecv(c, kept, left, 0, nil)
	require.False(t, r.Cancel(), "a receive that has its message")
	ok(t, weft.WaitAll(sent, r))
	same(t, pattern[byte](long, left), kept)
	same(t, make([]byte, long), withdrawn)
}

// Each message arrives exactly once, whichever comes first.
func cancelRacesMessage(t *testing.T, c *weft.Comm) {
	left, right := neighbours(c)
	for i := range scaled(100, 6) {
		n := []int{8, 70_000}[i%2]
		first, second := make([]byte, n), make([]byte, n)
		r := weft.Irecv(c, first, left, 0, nil)
		sent := weft.Isend(c, pattern[byte](n, c.Rank(), i), right, 0)
		for range i % 7 {
			_, _ = r.Test()
		}
		if r.Cancel() {
			r, first, second = weft.Irecv(c, second, left, 0, nil), second, first
		}
		ok(t, weft.WaitAll(r, sent))
		same(t, pattern[byte](n, left, i), first)
		same(t, make([]byte, n), second)
	}
}

func waitAllOutlastsErrors(t *testing.T, c *weft.Comm) {
	left, right := neighbours(c)
	dst := make([]byte, long)
	err := weft.WaitAll(weft.Isend(c, dst, -1, 0), weft.Irecv(c, dst, left, 0, nil), weft.Isend(c, pattern[byte](long, c.Rank()), right, 0))
	require.ErrorIs(t, err, weft.ErrInvalid)
	same(t, pattern[byte](long, left), dst)
}

func waitAnyPicksTheEnded(t *testing.T, c *weft.Comm) {
	left, right := neighbours(c)
	var requests []weft.Request
	for tag := range 4 {
		requests = append(requests, weft.Irecv(c, make([]int, tag), left, tag, nil))
	}
	for tag := 3; tag >= 0; tag-- {
		ok(t, weft.Send(c, []int{1}, right, tag))
		i, err := weft.WaitAny(requests[:tag+1]...)
		require.Equal(t, tag, i)
		require.Equal(t, tag == 0, errors.Is(err, weft.ErrTruncated), err)
		barrier(t, c)
	}
	i, err := weft.WaitAny()
	require.Equal(t, -1, i)
	require.ErrorIs(t, err, weft.ErrInvalid)
}

// growStack moves the caller's stack, and whatever has not escaped from it.
func growStack(depth int) byte {
	var frame [512]byte
	if frame[depth%len(frame)] = 1; depth == 0 {
		return frame[1]
	}
	return growStack(depth-1) + frame[depth/2%len(frame)]
}

// The program keeps neither the requests nor the buffers that it sends or drops.
func droppedRequestsFinish(t *testing.T, c *weft.Comm) {
	const n = 100_000
	left, right := neighbours(c)
	var local [64]byte
	weft.Irecv(c, local[:], left, 1, nil)
	weft.Irecv(c, make([]byte, n), left, 2, nil)
	weft.Isend(c, pattern[byte](n, c.Rank()), right, 3)
	growStack(2000)
	runtime.GC()
	var successors [][]byte // would take the place of a buffer that had been collected
	for range 16 {
		successors = append(successors, repeat[byte](0xaa, n))
	}
	barrier(t, c)

	ok(t, weft.Send(c, pattern[byte](len(local), c.Rank()), right, 1))
	ok(t, weft.Send(c, make([]byte, n), right, 2))
	got, _, err := weft.RecvAlloc[byte](c, left, 3)
	ok(t, err)
	_, err = weft.Sendrecv[byte](c, nil, left, nil, right, 4)
	ok(t, err)
	same(t, pattern[byte](n, left), got)
	same(t, pattern[byte](len(local), left), local[:])
	for _, s := range successors {
		same(t, repeat[byte](0xaa, n), s)
	}
}
