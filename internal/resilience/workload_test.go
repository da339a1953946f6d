package resilience_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/weft-hpc/weft"
	"github.com/weft-hpc/weft/nbc"
	"github.com/weft-hpc/weft/rma"
)

// errWrong is a call that succeeded with the wrong data.
var errWrong = errors.New("wrong result")

// A workload is a seeded mix of messages, collectives and windows, in which every result is checked.
// Its ranks take the same steps.
type workload struct {
	comm    *weft.Comm
	windows [2]*rma.Window[int64] // in shared memory, and on the heap
	random  *rand.Rand
	longest int

	number  int       // of the step
	signals [2]uint64 // sent through each window so far
}

// The words of a window that follow its longest transfer.
const (
	counterWord = iota
	guardedWord
	extraWords
)

// newWorkload returns one that is to be closed, even with an error.
func newWorkload(parent *weft.Comm, seed uint64, longest int) (w *workload, err error) {
	w = &workload{random: rand.New(rand.NewPCG(seed, 0)), longest: longest}
	if w.comm, err = parent.Dup(); err != nil {
		return w, err
	}
	if w.windows[0], err = rma.Allocate[int64](w.comm, longest+extraWords); err != nil {
		return w, err
	}
	w.windows[1], err = rma.Create(w.comm, make([]int64, longest+extraWords))
	return w, err
}

func (w *workload) close() (err error) {
	for _, window := range w.windows {
		if window != nil {
			err = errors.Join(err, window.Close())
		}
	}
	return errors.Join(err, w.comm.Close())
}

var steps = []func(w *workload, n int) error{
	(*workload).ring, (*workload).wildcard, (*workload).allreduce, (*workload).bcast, (*workload).alltoall,
	(*workload).split, (*workload).putAndGet, (*workload).accumulate, (*workload).lock, (*workload).signal,
}

func (w *workload) step() error {
	lengths := [...]int{1, 1, 100, 3000, w.longest}
	kind, n := w.random.IntN(len(steps)), min(lengths[w.random.IntN(len(lengths))], w.longest)
	if w.number++; w.number <= len(steps) {
		kind = w.number - 1 // even a short run has one of each
	}
	if err := steps[kind](w, n); err != nil {
		return fmt.Errorf("step %d, of kind %d and length %d: %w", w.number, kind, n, err)
	}
	return nil
}

// runWorkload is a whole workload of so many steps.
func runWorkload(c *weft.Comm, seed uint64, longest, count int) error {
	w, err := newWorkload(c, seed, longest)
	for i := 0; i < count && err == nil; i++ {
		err = w.step()
	}
	return errors.Join(err, w.close())
}

// runEveryStep takes each kind of step once, with n elements.
func runEveryStep(c *weft.Comm, n int) error {
	w, err := newWorkload(c, 1, n)
	for kind := 0; kind < len(steps) && err == nil; kind++ {
		w.number++
		err = steps[kind](w, n)
	}
	return errors.Join(err, w.close())
}

func (w *workload) neighbour(by int) int { return (w.comm.Rank() + w.comm.Size() + by) % w.comm.Size() }

// data is what a rank contributes to this step.
func (w *workload) data(n, rank int) []int64 { return pattern(n, w.number*100+rank) }

func (w *workload) total(n int) []int64 {
	sum := make([]int64, n)
	for rank := range w.comm.Size() {
		for i, v := range w.data(n, rank) {
			sum[i] += v
		}
	}
	return sum
}

// check returns err or, if that is nil, whether got is wrong.
func check(err error, got, want []int64) error {
	if err != nil || slices.Equal(got, want) {
		return err
	}
	for i := range min(len(got), len(want)) {
		if got[i] != want[i] {
			return fmt.Errorf("%w: element %d is %d, not %d", errWrong, i, got[i], want[i])
		}
	}
	return fmt.Errorf("%w: %d elements, not %d", errWrong, len(got), len(want))
}

func (w *workload) ring(n int) error {
	got := make([]int64, n)
	_, err := weft.Sendrecv(w.comm, got, w.neighbour(-1), w.data(n, w.comm.Rank()), w.neighbour(1), w.number)
	return check(err, got, w.data(n, w.neighbour(-1)))
}

func (w *workload) wildcard(n int) error {
	root := w.number % w.comm.Size()
	if w.comm.Rank() != root {
		return weft.Send(w.comm, w.data(n, w.comm.Rank()), root, w.number)
	}
	for range w.comm.Size() - 1 {
		got, status, err := weft.RecvAlloc[int64](w.comm, weft.AnySource, w.number)
		if err := check(err, got, w.data(n, status.Source)); err != nil {
			return err
		}
	}
	return nil
}

func (w *workload) allreduce(n int) error {
	got := make([]int64, n)
	r := nbc.Allreduce(w.comm, got, w.data(n, w.comm.Rank()), weft.Sum)
	want := w.total(n)
	<-r.Done()
	return check(r.Wait(), got, want)
}

func (w *workload) bcast(n int) error {
	root, got := w.number%w.comm.Size(), w.data(n, w.comm.Rank())
	return check(nbc.Bcast(w.comm, got, root).Wait(), got, w.data(n, root))
}

func (w *workload) alltoall(n int) error {
	c := w.comm
	n = max(n/2, 1)
	got := make([]int64, n*c.Size())
	want := make([]int64, 0, len(got))
	for rank := range c.Size() {
		want = append(want, w.data(len(got), rank)[n*c.Rank():][:n]...)
	}
	return check(nbc.Alltoall(c, got, w.data(len(got), c.Rank())).Wait(), got, want)
}

func (w *workload) split(int) error {
	half, err := w.comm.Split(w.comm.Rank()%2, 0)
	if err != nil {
		return err
	}
	defer half.Close()
	count := []int64{1}
	err = nbc.Allreduce(half, count, count, weft.Sum).Wait()
	return check(err, count, []int64{int64(w.comm.Size()+1-w.comm.Rank()%2) / 2})
}

// inTurn runs calls until one fails.
func inTurn(calls ...func() error) error {
	for _, call := range calls {
		if err := call(); err != nil {
			return err
		}
	}
	return nil
}

func (w *workload) putAndGet(n int) error {
	window, got := w.windows[w.random.IntN(2)], make([]int64, n)
	return check(inTurn(
		func() error { return window.Put(w.data(n, w.comm.Rank()), w.neighbour(1), 0) },
		window.Fence,
		func() error { return window.Get(got, w.neighbour(-1), 0) },
		window.Fence,
	), got, w.data(n, w.neighbour(-2+w.comm.Size())))
}

func (w *workload) accumulate(n int) error {
	window, root, got := w.windows[w.random.IntN(2)], w.number%w.comm.Size(), make([]int64, n)
	clear(window.Local()[:n])
	return check(inTurn(
		window.Fence,
		func() error { return window.Accumulate(w.data(n, w.comm.Rank()), root, 0, weft.Sum) },
		window.Fence,
		func() error { return window.Get(got, root, 0) },
		window.Fence,
	), got, w.total(n))
}

// lock keeps two counters equal: one by atomics, and one by Get and Put under the lock.
func (w *workload) lock(int) error {
	window := w.windows[w.random.IntN(2)]
	guarded, ticket := make([]int64, 1), make([]int64, 1)
	return check(inTurn(
		func() error { return window.Lock(0) },
		func() error { return window.Iget(guarded, 0, w.longest+guardedWord).Wait() },
		func() error { return window.Put([]int64{guarded[0] + 1}, 0, w.longest+guardedWord) },
		func() (err error) {
			ticket[0], err = window.FetchOp(1, 0, w.longest+counterWord, weft.Sum)
			return err
		},
		func() error { return window.Unlock(0) },
	), guarded, ticket)
}

func (w *workload) signal(n int) error {
	which := w.random.IntN(2)
	window := w.windows[which]
	w.signals[which]++
	return inTurn(
		func() error { return window.PutSignal(w.data(n, w.comm.Rank()), w.neighbour(1), 0, 0) },
		func() error {
			return check(window.WaitSignal(0, w.signals[which]), window.Local()[:n], w.data(n, w.neighbour(-1)))
		},
		window.Fence,
	)
}
