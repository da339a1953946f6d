package window

import (
	"cmp"
	"slices"
	"sync"

	"github.com/weft-hpc/weft/internal/core"
	"github.com/weft-hpc/weft/internal/fault"
)

// Post, Start, Complete and Wait are empty messages on the window's own communicator.
const (
	tagPosted = iota
	tagCompleted
)

// epochs are the neighbours of the open exposure epoch and of the open access epoch.
type epochs struct{ exposure, access epoch }

type epoch struct {
	mu    sync.Mutex
	open  bool
	ranks []int
}

func (w *Window) openEpoch(e *epoch, ranks []int, call, closer string) error {
	if w.closed.Load() {
		return fault.ErrClosed
	} else if e.open {
		return fault.Invalid("%s follows another with no %s between them", call, closer)
	}
	e.ranks = slices.DeleteFunc(append(e.ranks[:0], ranks...), func(rank int) bool { return rank == core.NoRank })
	slices.Sort(e.ranks)
	e.ranks = slices.Compact(e.ranks)
	for _, rank := range e.ranks {
		if err := w.comm.CheckRank(rank); err != nil {
			return err
		}
	}
	e.open = true
	return nil
}

func (w *Window) closeEpoch(e *epoch, call, opener string) error {
	if w.closed.Load() {
		return fault.ErrClosed
	} else if !e.open {
		return fault.Invalid("%s needs a %s before it", call, opener)
	}
	e.open = false
	return nil
}

func (w *Window) tellAll(ranks []int, tag int) (err error) {
	handOff()
	for _, rank := range ranks {
		// Without credit a send waits for its receive, which this must not.
		if ended, failure := w.comm.Isend(nil, rank, tag).Test(); ended {
			err = cmp.Or(err, failure)
		}
	}
	return err
}

func (w *Window) hearAll(ranks []int, tag int) (err error) {
	for _, rank := range ranks {
		_, _, failure := w.comm.Recv(nil, 1, rank, tag, core.IntoBuffer)
		err = cmp.Or(err, failure)
	}
	handOff()
	return err
}

// Post tells the origins that they may access this rank's memory.
func (w *Window) Post(origins []int) error {
	e := &w.epochs.exposure
	e.mu.Lock()
	defer e.mu.Unlock()
	if err := w.openEpoch(e, origins, "Post", "Wait"); err != nil {
		return err
	}
	return w.tellAll(e.ranks, tagPosted)
}

// Start blocks until the targets have posted to this rank.
func (w *Window) Start(targets []int) error {
	e := &w.epochs.access
	e.mu.Lock()
	defer e.mu.Unlock()
	if err := w.openEpoch(e, targets, "Start", "Complete"); err != nil {
		return err
	}
	return w.hearAll(e.ranks, tagPosted)
}

// Complete completes this rank's operations and tells the targets of Start.
func (w *Window) Complete() error {
	e := &w.epochs.access
	e.mu.Lock()
	defer e.mu.Unlock()
	if err := w.closeEpoch(e, "Complete", "Start"); err != nil {
		return err
	}
	return cmp.Or(w.flushAll(), w.tellAll(e.ranks, tagCompleted))
}

// Wait blocks until the origins of Post have completed.
func (w *Window) Wait() error {
	e := &w.epochs.exposure
	e.mu.Lock()
	defer e.mu.Unlock()
	if err := w.closeEpoch(e, "Wait", "Post"); err != nil {
		return err
	}
	return w.hearAll(e.ranks, tagCompleted)
}
