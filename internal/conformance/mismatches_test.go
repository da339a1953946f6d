package conformance

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-hpc/weft"
	"github.com/weft-hpc/weft/nbc"
)

// In each of these, the last rank's call differs from the others'.
var mismatchChecks = []check{
	{"length", differentLengths},
	{"kind", differentKinds},
	{"root", differentRoots},
	{"operator and type", differentReductions},
	{"refusal", refusalTakesItsTurn},
}

// A dispute is a collective on which the ranks disagree.
type dispute struct {
	name  string
	start func(c *weft.Comm, odd bool) started
	met   bool // some rank needs data that does not suit it
}

// settle checks that each rank gets ErrMismatch or the right result. Some disputes show only when a
// rank has waited a while, so all run at once, on a communicator each.
func settle(t *testing.T, c *weft.Comm, disputes []dispute) {
	t.Helper()
	disputes = thinned(disputes, 5)
	comms, calls := make([]*weft.Comm, len(disputes)), make([]started, len(disputes))
	for i := range disputes {
		comms[i] = dup(t, c)
	}
	for i, d := range disputes {
		calls[i] = d.start(comms[i], c.Rank() == c.Size()-1)
	}
	noticed := make([]int, len(disputes))
	for i, call := range calls {
		if err := call.finish(); err != nil {
			assert.ErrorIs(t, err, weft.ErrMismatch, disputes[i].name)
			noticed[i]++
		}
	}
	ok(t, nbc.Allreduce(c, noticed, noticed, weft.Sum).Wait())
	for i, d := range disputes {
		assert.False(t, d.met && noticed[i] == 0, "no rank noticed: %s", d.name)
		calls[i] = trial{c: comms[i], n: 3}.allgather()
	}
	for i, call := range calls {
		ok(t, call.finish(), "the collective after %s", disputes[i].name)
	}
}

// thinned keeps one case in so many on a slow machine.
func thinned[T any](cases []T, oneIn int) (kept []T) {
	for i := 0; i < len(cases); i += scaled(1, oneIn) {
		kept = append(kept, cases[i])
	}
	return kept
}

func choose[T any](odd bool, theirs, others T) T {
	if odd {
		return theirs
	}
	return others
}

func differentLengths(t *testing.T, c *weft.Comm) {
	var disputes []dispute
	seed := 3 - (c.Size()-1)%4 // which makes the uneven part between the first and last ranks a whole block
	for _, k := range collectives[1:] {
		for _, n := range [][2]int{{3, 6}, {0, 6}, {70_000, 3}, {70_000, 70_003}} {
			if !strings.HasSuffix(k.name, "Alloc") {
				disputes = append(disputes, dispute{fmt.Sprint(k.name, n), func(c *weft.Comm, odd bool) started {
					return k.start(trial{c: c, n: choose(odd, n[0], n[1]), seed: seed})
				}, true})
			}
		}
	}
	settle(t, c, disputes)
}

func differentKinds(t *testing.T, c *weft.Comm) {
	var disputes []dispute
	allgather := slices.IndexFunc(collectives, func(k collective) bool { return k.name == "Allgather" })
	for i, k := range collectives {
		for j, other := range []int{allgather, (i + 3) % len(collectives)} {
			if other != i {
				disputes = append(disputes, dispute{k.name + " and " + collectives[other].name, func(c *weft.Comm, odd bool) started {
					return choose(odd, collectives[other], k).start(trial{c: c, n: []int{3, 70_000}[(i+j)%2]})
				}, other == allgather})
			}
		}
	}
	settle(t, c, disputes)
}

func differentRoots(t *testing.T, c *weft.Comm) {
	var disputes []dispute
	first, last := ends(c)
	for _, k := range collectives {
		for i, roots := range [][2]int{{first, last}, {last, first}, {first, last}, {last, first}} {
			if k.rooted {
				disputes = append(disputes, dispute{fmt.Sprint(k.name, roots, i), func(c *weft.Comm, odd bool) started {
					return k.start(trial{c: c, n: []int{3, 70_000}[i/2], root: choose(odd, roots[0], roots[1])})
				}, false})
			}
		}
	}
	settle(t, c, disputes)
}

func differentReductions(t *testing.T, c *weft.Comm) {
	mustFail := func(r weft.Request) started {
		return started{r, func() error { return errors.New("it succeeded") }}
	}
	var disputes []dispute
	for _, n := range []int{1, 70_000} {
		disputes = append(disputes, dispute{"operators", func(c *weft.Comm, odd bool) started {
			return mustFail(nbc.Allreduce(c, make([]int, n), make([]int, n), choose(odd, weft.Max, weft.Sum)))
		}, true}, dispute{"types", func(c *weft.Comm, odd bool) started {
			if odd {
				return mustFail(nbc.Allreduce(c, make([]float64, n), make([]float64, n), weft.Sum))
			}
			return mustFail(nbc.Allreduce(c, make([]int64, n), make([]int64, n), weft.Sum))
		}, true})
	}
	settle(t, c, disputes)
}

func refusalTakesItsTurn(t *testing.T, c *weft.Comm) {
	_, last := ends(c)
	for i, k := range thinned(collectives, 3) {
		for _, n := range []int{3, 70_000} {
			x := trial{c: c, n: n, root: i % c.Size()}
			var call started
			if c.Rank() == last {
				require.ErrorIs(t, nbc.Bcast[int](c, nil, -1).Wait(), weft.ErrInvalid)
				call.verify = func() error { return nil }
			} else {
				call = k.start(x)
			}
			next := x.allgather()
			if err := call.finish(); err != nil || c.Rank() != last && strings.HasPrefix(k.name, "All") {
				require.ErrorIs(t, err, weft.ErrMismatch, k.describe(x))
			}
			ok(t, next.finish(), "after %s", k.describe(x))
		}
	}
}
