package conformance

import (
	"fmt"
	"slices"

	"github.com/weft-hpc/weft"
	"github.com/weft-hpc/weft/nbc"
)

// A trial is one call of a collective, on data from which every rank can work out its result.
type trial struct {
	c       *weft.Comm
	n       int // elements in a block
	root    int
	inPlace bool // ranks may differ in it
	seed    int
	memory  func(data []uint32) []uint32 // moves a buffer, if not nil
}

// A started operation has a way to check its result.
type started struct {
	weft.Request
	verify func() error
}

func (s started) finish() error {
	if err := s.Wait(); err != nil {
		return err
	}
	return s.verify()
}

func expect[T comparable](r weft.Request, got []T, want func() []T) started {
	return started{r, func() error { return differ(want(), got) }}
}

type collective struct {
	name   string
	rooted bool
	start  func(x trial) started
}

func (k collective) describe(x trial) string {
	return fmt.Sprintf("%s of %d on %d ranks, root %d, in place %v", k.name, x.n, x.c.Size(), x.root, x.inPlace)
}

var collectives = []collective{
	{"Barrier", false, func(x trial) started { return started{nbc.Barrier(x.c), func() error { return nil }} }},
	{"Bcast", true, trial.bcast},
	{"Gather", true, trial.gather},
	{"Scatter", true, trial.scatter},
	{"Allgather", false, trial.allgather},
	{"Alltoall", false, trial.alltoall},
	{"Reduce", true, trial.reduce},
	{"Allreduce", false, func(x trial) started { return x.prefixSum(nbc.Allreduce, x.c.Size()) }},
	{"ReduceScatter", false, trial.reduceScatter},
	{"Scan", false, func(x trial) started { return x.prefixSum(nbc.Scan, x.c.Rank()+1) }},
	{"Exscan", false, func(x trial) started { return x.prefixSum(nbc.Exscan, x.c.Rank()) }},
	{"ReduceFunc", true, trial.reduceFunc},
	{"AllreduceFunc", false, func(x trial) started { return x.prefixProduct(nbc.AllreduceFunc, x.c.Size()) }},
	{"ScanFunc", false, func(x trial) started { return x.prefixProduct(nbc.ScanFunc, x.c.Rank()+1) }},
	{"Gatherv", true, func(x trial) started { return x.gatherv(false) }},
	{"GathervAlloc", true, func(x trial) started { return x.gatherv(true) }},
	{"Scatterv", true, trial.scatterv},
	{"Allgatherv", false, func(x trial) started { return x.allgatherv(false) }},
	{"AllgathervAlloc", false, func(x trial) started { return x.allgatherv(true) }},
	{"Alltoallv", false, func(x trial) started { return x.alltoallv(false) }},
	{"AlltoallvAlloc", false, func(x trial) started { return x.alltoallv(true) }},
}

func (x trial) atRoot() bool { return x.c.Rank() == x.root }

// block is what one rank has for another. Where it has one block for all, to is zero.
func (x trial) block(from, to int) []uint32 { return pattern[uint32](x.n, x.seed, from, to) }

func (x trial) place(data []uint32) []uint32 {
	if len(data) == 0 {
		return nil
	} else if x.memory == nil {
		return data
	}
	return x.memory(data)
}

func (x trial) junk(n int) []uint32 { return x.place(repeat[uint32](0xbad, n)) }

func (x trial) perRank(f func(rank int) []uint32) [][]uint32 {
	all := make([][]uint32, x.c.Size())
	for rank := range all {
		all[rank] = f(rank)
	}
	return all
}

func (x trial) inbound(to int) []uint32 {
	return slices.Concat(x.perRank(func(from int) []uint32 { return x.block(from, to) })...)
}

func (x trial) outbound() []uint32 {
	return x.place(slices.Concat(x.perRank(func(to int) []uint32 { return x.block(x.c.Rank(), to) })...))
}

// into returns where the result of src goes.
func (x trial) into(src []uint32) []uint32 {
	if x.inPlace {
		return src
	}
	return x.junk(len(src))
}

func (x trial) own(all []uint32) []uint32 { return all[x.c.Rank()*x.n:][:x.n] }

// gathering returns the buffers of a rank that receives everyone's block.
func (x trial) gathering() (dst, src []uint32) {
	dst, src = x.junk(x.n*x.c.Size()), x.place(x.block(x.c.Rank(), 0))
	if x.inPlace {
		copy(x.own(dst), src)
		src = x.own(dst)
	}
	return dst, src
}

func (x trial) sum(ranks, to int) []uint32 {
	total := make([]uint32, x.n)
	for from := range ranks {
		for i, v := range x.block(from, to) {
			total[i] += v
		}
	}
	return total
}

func nothing[T any]() []T { return nil }

func (x trial) bcast() started {
	buf := x.place(x.block(x.c.Rank(), 0))
	return expect(nbc.Bcast(x.c, buf, x.root), buf, func() []uint32 { return x.block(x.root, 0) })
}

func (x trial) gather() started {
	if !x.atRoot() {
		return expect(nbc.Gather(x.c, nil, x.place(x.block(x.c.Rank(), 0)), x.root), nil, nothing[int])
	}
	dst, src := x.gathering()
	return expect(nbc.Gather(x.c, dst, src, x.root), dst, func() []uint32 { return x.inbound(0) })
}

func (x trial) scatter() started {
	dst, src := x.junk(x.n), []uint32{1, 2, 3} // which only the root's call looks at
	if x.atRoot() {
		src = x.outbound()
		dst = x.into(x.own(src))
	}
	return expect(nbc.Scatter(x.c, dst, src, x.root), dst, func() []uint32 { return x.block(x.root, x.c.Rank()) })
}

func (x trial) allgather() started {
	dst, src := x.gathering()
	return expect(nbc.Allgather(x.c, dst, src), dst, func() []uint32 { return x.inbound(0) })
}

func (x trial) alltoall() started {
	src := x.outbound()
	dst := x.into(src)
	return expect(nbc.Alltoall(x.c, dst, src), dst, func() []uint32 { return x.inbound(x.c.Rank()) })
}

func (x trial) reduce() started {
	src := x.place(x.block(x.c.Rank(), 0))
	dst := x.into(src)
	before := slices.Clone(dst)
	return expect(nbc.Reduce(x.c, dst, src, weft.Sum, x.root), dst, func() []uint32 {
		if x.atRoot() {
			return x.sum(x.c.Size(), 0)
		}
		return before
	})
}

func (x trial) prefixSum(call func(*weft.Comm, []uint32, []uint32, weft.Op) weft.Request, ranks int) started {
	src := x.place(x.block(x.c.Rank(), 0))
	dst := x.into(src)
	return expect(call(x.c, dst, src, weft.Sum), dst, func() []uint32 { return x.sum(ranks, 0) })
}

func (x trial) reduceScatter() started {
	src := x.outbound()
	dst := x.into(x.own(src))
	return expect(nbc.ReduceScatter(x.c, dst, src, weft.Sum), dst, func() []uint32 { return x.sum(x.c.Size(), x.c.Rank()) })
}

// A triangle is an upper triangular 2×2 matrix. Its products do not commute, and its size is no
// power of two.
type triangle struct{ a, b, d uint32 }

func multiply(acc, next []triangle) {
	for i, m := range next {
		acc[i] = triangle{acc[i].a * m.a, acc[i].a*m.b + acc[i].b*m.d, acc[i].d * m.d}
	}
}

// triangles returns about as many bytes as block does.
func (x trial) triangles(from int) []triangle {
	data := make([]triangle, (x.n+2)/3)
	for i, v := range pattern[uint32](len(data), x.seed, from) {
		data[i] = triangle{v | 1, v >> 3, v>>7 | 1}
	}
	return data
}

func (x trial) prefixProduct(call func(*weft.Comm, []triangle, []triangle, func(acc, next []triangle)) weft.Request, ranks int) started {
	src := x.triangles(x.c.Rank())
	dst := src
	if !x.inPlace {
		dst = make([]triangle, len(src))
	}
	return expect(call(x.c, dst, src, multiply), dst, func() []triangle {
		product := x.triangles(0)
		for from := 1; from < ranks; from++ {
			multiply(product, x.triangles(from))
		}
		return product
	})
}

func (x trial) reduceFunc() started {
	if !x.atRoot() {
		return expect(nbc.ReduceFunc(x.c, nil, x.triangles(x.c.Rank()), multiply, x.root), nil, nothing[int])
	}
	return x.prefixProduct(func(c *weft.Comm, dst, src []triangle, combine func(acc, next []triangle)) weft.Request {
		return nbc.ReduceFunc(c, dst, src, combine, x.root)
	}, x.c.Size())
}

// part is block for the uneven collectives. Some are empty, and two ranks' for each other are
// equally long, as an exchange in place needs.
func (x trial) part(from, to int) []uint32 {
	return x.block(from, to)[:x.n*((from+to+x.seed)%4)/3]
}

// room returns slices for the parts that come to a rank, unless the call is to make them.
func (x trial) room(to int, alloc bool) [][]uint32 {
	return x.perRank(func(from int) []uint32 {
		if alloc {
			return nil
		}
		return x.junk(len(x.part(from, to)))
	})
}

func (x trial) expectParts(r weft.Request, dst [][]uint32, to int) started {
	return started{r, func() error {
		for from := range dst {
			if err := differ(x.part(from, to), dst[from]); err != nil {
				return fmt.Errorf("from rank %d: %w", from, err)
			}
		}
		return nil
	}}
}

func (x trial) gatherv(alloc bool) started {
	var dst [][]uint32
	src := x.place(x.part(x.c.Rank(), 0))
	if x.atRoot() {
		if dst = x.room(0, alloc); x.inPlace {
			dst[x.root] = src
		}
	}
	if alloc {
		return x.expectParts(nbc.GathervAlloc(x.c, dst, src, x.root), dst, 0)
	}
	return x.expectParts(nbc.Gatherv(x.c, dst, src, x.root), dst, 0)
}

func (x trial) scatterv() started {
	var src [][]uint32
	want := x.part(x.root, x.c.Rank())
	dst := x.junk(len(want))
	if x.atRoot() {
		src = x.perRank(func(to int) []uint32 { return x.place(x.part(x.root, to)) })
		dst = x.into(src[x.root])
	}
	return expect(nbc.Scatterv(x.c, dst, src, x.root), dst, func() []uint32 { return want })
}

func (x trial) allgatherv(alloc bool) started {
	dst, src := x.room(0, alloc), x.place(x.part(x.c.Rank(), 0))
	if x.inPlace {
		dst[x.c.Rank()] = src
	}
	if alloc {
		return x.expectParts(nbc.AllgathervAlloc(x.c, dst, src), dst, 0)
	}
	return x.expectParts(nbc.Allgatherv(x.c, dst, src), dst, 0)
}

func (x trial) alltoallv(alloc bool) started {
	src := x.perRank(func(to int) []uint32 { return x.place(x.part(x.c.Rank(), to)) })
	dst := src
	if !x.inPlace {
		dst = x.room(x.c.Rank(), alloc)
	}
	if alloc {
		return x.expectParts(nbc.AlltoallvAlloc(x.c, dst, src), dst, x.c.Rank())
	}
	return x.expectParts(nbc.Alltoallv(x.c, dst, src), dst, x.c.Rank())
}
