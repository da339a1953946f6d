package main

import (
	"github.com/weft-hpc/weft"
	"github.com/weft-hpc/weft/nbc"
)

// A broadcast is a panel on its way along a row of the grid.
type broadcast struct {
	poll func() error // called during the update, for a broadcast that cannot move by itself
	wait func() error
}

type startBroadcast func(comm *weft.Comm, message []float64, root int) broadcast

var broadcasts = map[string]startBroadcast{"nbc": startCollective, "ring": startRing}

func idle() error { return nil }

// startCollective leaves it all to Weft, or to the adapter.
func startCollective(comm *weft.Comm, message []float64, root int) broadcast {
	return broadcast{poll: idle, wait: nbc.Bcast(comm, message, root).Wait}
}

// startRing is HPL's classic way: each rank looks for the panel between pieces of its update, and
// then passes it to the next with a blocking send.
func startRing(comm *weft.Comm, message []float64, root int) broadcast {
	previous, next := (comm.Rank()+comm.Size()-1)%comm.Size(), (comm.Rank()+1)%comm.Size()
	if comm.Rank() == root {
		previous = weft.NoRank
	}
	if next == root {
		next = weft.NoRank
	}
	arrival, passed := weft.Irecv(comm, message, previous, 0, nil), false
	wait := func() error {
		if err := arrival.Wait(); err != nil || passed {
			return err
		}
		passed = true
		return weft.Send(comm, message, next, 0)
	}
	poll := func() error {
		if arrived, err := arrival.Test(); !arrived {
			return err
		}
		return wait()
	}
	return broadcast{poll, wait}
}
