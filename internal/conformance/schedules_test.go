package conformance

import (
	"errors"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft-hpc/weft"
	"github.com/weft-hpc/weft/nbc"
)

var scheduleChecks = []check{
	{"ring", ringOfRounds},
	{"chain", chainOfProducts},
	{"halo", haloExchange},
	{"corners", haloWithCorners},
	{"started twice", startedTwice},
	{"mismatch", schedulesDisagree},
}

// An Allreduce that passes every rank's data round a ring, run among other collectives.
func ringOfRounds(t *testing.T, c *weft.Comm) {
	left, right := neighbours(c)
	for _, n := range []int{0, 5, long / 4} {
		src, sum, out, in := make([]uint32, n), make([]uint32, n), make([]uint32, n), make([]uint32, n)
		s := nbc.NewSchedule[uint32](c)
		s.Copy(sum, src)
		s.Copy(out, src)
		for range c.Size() - 1 {
			s.Send(out, right)
			s.Recv(in, left)
			s.Then()
			s.Reduce(sum, in, weft.Sum)
			out, in = in, out
		}
		ok(t, s.Err())
		for seed := range scaled(3, 2) {
			x := trial{c: c, n: n, seed: seed}
			copy(src, x.block(c.Rank(), 0))
			before, r, after := x.bcast(), s.Start(), x.bcast()
			ok(t, after.finish())
			ok(t, r.Wait())
			ok(t, before.finish())
			same(t, x.sum(c.Size(), 0), sum)
		}
	}
}

// A Scan, whose rounds do not line up between the ranks.
func chainOfProducts(t *testing.T, c *weft.Comm) {
	x := trial{c: c, n: 70_000}
	scan := func(c *weft.Comm, dst, src []triangle, combine func(acc, next []triangle)) weft.Request {
		s := nbc.NewSchedule[triangle](c)
		if c.Rank() == 0 {
			s.Copy(dst, src)
		} else {
			s.Recv(dst, c.Rank()-1)
			s.Then()
			s.ReduceFunc(dst, src, combine)
		}
		s.Send(dst, choose(c.Rank() == c.Size()-1, weft.NoRank, c.Rank()+1))
		return s.Start()
	}
	ok(t, x.prefixProduct(scan, c.Rank()+1).finish())
}

// On one rank both neighbours are the rank itself, and on two they are the same peer.
func haloExchange(t *testing.T, c *weft.Comm) {
	for _, ranks := range slices.Compact([]int{1, 2, c.Size()}) {
		sub := firstRanks(t, c, ranks)
		for i := 0; sub != nil && i < 4; i++ {
			n, periodic := []int{3, 70_000}[i/2], i%2 == 0
			left, right := neighbours(sub)
			if !periodic {
				left, right = choose(sub.Rank() == 0, weft.NoRank, left), choose(right == 0, weft.NoRank, right)
			}
			edge := func(rank, side, step int) []byte {
				return choose(rank == weft.NoRank, make([]byte, n), pattern[byte](n, rank, side, step))
			}
			line := make([]byte, 4*n)
			s := nbc.Halo(sub,
				nbc.Shift[byte]{Dst: line[:n], From: left, Src: line[2*n : 3*n], To: right},
				nbc.Shift[byte]{Dst: line[3*n:], From: right, Src: line[n : 2*n], To: left})
			for step := range 2 {
				own := slices.Concat(edge(sub.Rank(), 0, step), edge(sub.Rank(), 1, step))
				copy(line[n:], own)
				ok(t, s.Start().Wait())
				same(t, slices.Concat(edge(left, 1, step), own, edge(right, 0, step)), line, "%d ranks, periodic %v", ranks, periodic)
			}
		}
	}
}

// Each rank has one cell of a torus one cell wide, in the middle of a 3×3 block.
func haloWithCorners(t *testing.T, c *weft.Comm) {
	up, down := neighbours(c)
	me, block := c.Rank(), repeat(-1, 9)
	block[4] = me
	s := nbc.Halo(c,
		nbc.Shift[int]{Dst: block[3:4], From: me, Src: block[4:5], To: me},
		nbc.Shift[int]{Dst: block[5:6], From: me, Src: block[4:5], To: me})
	s.Then()
	s.Exchange(
		nbc.Shift[int]{Dst: block[:3], From: up, Src: block[3:6], To: down},
		nbc.Shift[int]{Dst: block[6:], From: down, Src: block[3:6], To: up})
	ok(t, s.Start().Wait())
	require.Equal(t, []int{up, up, up, me, me, me, down, down, down}, block)
}

func startedTwice(t *testing.T, c *weft.Comm) {
	first, last := ends(c)
	s, buf := nbc.NewSchedule[int](c), []int{c.Rank()}
	switch c.Rank() {
	case first:
		s.Recv(buf, last)
		running := s.Start()
		require.ErrorIs(t, s.Start().Wait(), weft.ErrInvalid)
		ok(t, weft.Send[int](c, nil, last, 0))
		ok(t, running.Wait())
		require.Equal(t, []int{last}, buf)
	case last:
		ok(t, second(weft.Recv[int](c, nil, first, 0)))
		s.Send(buf, first)
		fallthrough
	default:
		ok(t, s.Start().Wait())
		if err := nbc.NewSchedule[int](c).Start().Wait(); err != nil {
			require.ErrorIs(t, err, weft.ErrMismatch)
		}
	}
	barrier(t, c)
	stillWorks(t, c)
}

// The first rank receives three elements from the last, which does something else.
func schedulesDisagree(t *testing.T, c *weft.Comm) {
	first, last := ends(c)
	against := func(name string, lastsCall func(c *weft.Comm) weft.Request) dispute {
		return dispute{name, func(c *weft.Comm, odd bool) started {
			if odd {
				return expect(lastsCall(c), nil, nothing[int])
			}
			s := nbc.NewSchedule[int](c)
			s.Recv(make([]int, 3), choose(c.Rank() == first, last, weft.NoRank))
			return started{s.Start(), func() error { return choose(c.Rank() == first, errors.New("it succeeded"), nil) }}
		}, true}
	}
	sending := func(n int) func(*weft.Comm) weft.Request {
		return func(c *weft.Comm) weft.Request {
			return nbc.Halo(c, nbc.Shift[int]{From: weft.NoRank, Src: make([]int, n), To: first}).Start()
		}
	}
	settle(t, c, []dispute{
		against("shorter", sending(2)),
		against("longer", sending(long/8)),
		against("nothing", func(c *weft.Comm) weft.Request { return nbc.NewSchedule[int](c).Start() }),
		against("another type", func(c *weft.Comm) weft.Request {
			return nbc.Halo(c, nbc.Shift[float64]{From: weft.NoRank, Src: make([]float64, 3), To: first}).Start()
		}),
		against("Bcast", func(c *weft.Comm) weft.Request { return nbc.Bcast(c, make([]int, 3), last) }),
	})
}
