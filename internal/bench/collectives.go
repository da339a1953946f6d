package bench

import (
	"github.com/weft-hpc/weft"
	"github.com/weft-hpc/weft/nbc"
)

var collectiveOperations = []operation{
	{"barrier", "Barrier; SIZE is ignored", barrier},
	{"bcast", "Bcast", bcast[float64]},
	{"bcast-bytes", "the same on bytes at an odd address: any SIZE", bcast[byte]},
	{"bcast-alloc", "the same on a buffer from Alloc", onAlloc(bcast[float64])},
	{"allreduce", "Allreduce with Sum on float64", allreduce},
	{"allreduce-blocking", "the same; MPI's twin is its blocking call", allreduce},
	{"allreduce-alloc", "the same on buffers from Alloc", onAlloc(allreduce)},
	{"allreduce-inplace", "the same with Max, in place", allreduceInPlace},
	{"allreduce-float32-max", "the same with Max on float32", allreduceOf[float32](weft.Max)},
	{"allreduce-int32-min", "the same with Min on int32", allreduceOf[int32](weft.Min)},
	{"allreduce-int64-xor", "the same with Xor on int64", allreduceOf[int64](weft.Xor)},
	{"allreduce-uint8-or", "the same with Or on bytes: any SIZE", allreduceOf[uint8](weft.Or)},
	{"allreduce-complex128-prod", "the same with Prod on complex128", allreduceOf[complex128](weft.Prod)},
	{"allreduce-func", "AllreduceFunc with a function that adds", allreduceFunc},
	{"reduce", "Reduce", reduce},
	{"reduce-func", "ReduceFunc", reduceFunc},
	{"reduce-scatter", "ReduceScatter", reduceScatter},
	{"scan", "Scan", scan},
	{"scan-func", "ScanFunc", scanFunc},
	{"exscan", "Exscan", exscan},
	{"gather", "Gather", gather},
	{"scatter", "Scatter", scatter},
	{"allgather", "Allgather", allgather},
	{"alltoall", "Alltoall", alltoall},
	{"alltoall-alloc", "the same on buffers from Alloc", onAlloc(alltoall)},
	{"gatherv", "Gatherv, in which rank r has (r+1)/ranks of a block", gatherv},
	{"scatterv", "Scatterv, likewise", scatterv},
	{"allgatherv", "Allgatherv, likewise", allgatherv},
	{"alltoallv", "Alltoallv, likewise", alltoallv},
	{"alltoallv-unknown", "AlltoallvAlloc, likewise", alltoallvUnknown},
}

// after produces src, starts a collective and waits for it.
func after(src []float64, start func() weft.Request) step {
	return func() error {
		produce(src)
		return start().Wait()
	}
}

// fromRoot is after for collectives in which only the root has data.
func fromRoot[T weft.Number](f *fixture, src []T, start func(root int) weft.Request) step {
	nextRoot, stride := f.roots(), cacheLine/width[T]()
	return func() error {
		root := nextRoot()
		if f.rank == root {
			produceEvery(src, stride)
		}
		return start(root).Wait()
	}
}

func barrier(f *fixture) step {
	return func() error { return nbc.Barrier(f.world).Wait() }
}

func bcast[T weft.Number](f *fixture) step {
	buf := buffer[T](f, 1)
	return fromRoot(f, buf, func(root int) weft.Request { return nbc.Bcast(f.world, buf, root) })
}

func allreduce(f *fixture) step {
	src, dst := f.buffer(1), f.buffer(1)
	return after(src, func() weft.Request { return nbc.Allreduce(f.world, dst, src, weft.Sum) })
}

func allreduceInPlace(f *fixture) step {
	buf := f.buffer(1)
	return after(buf, func() weft.Request { return nbc.Allreduce(f.world, buf, buf, weft.Max) })
}

func allreduceOf[T weft.Number](op weft.Op) func(*fixture) step {
	return func(f *fixture) step {
		src, dst, stride := buffer[T](f, 1), buffer[T](f, 1), cacheLine/width[T]()
		return func() error {
			produceEvery(src, stride)
			return nbc.Allreduce(f.world, dst, src, op).Wait()
		}
	}
}

func add(acc, next []float64) {
	for i, v := range next {
		acc[i] += v
	}
}

func allreduceFunc(f *fixture) step {
	src, dst := f.buffer(1), f.buffer(1)
	return after(src, func() weft.Request { return nbc.AllreduceFunc(f.world, dst, src, add) })
}

func reduce(f *fixture) step {
	src, dst, nextRoot := f.buffer(1), f.buffer(1), f.roots()
	return after(src, func() weft.Request { return nbc.Reduce(f.world, dst, src, weft.Sum, nextRoot()) })
}

func reduceFunc(f *fixture) step {
	src, dst, nextRoot := f.buffer(1), f.buffer(1), f.roots()
	return after(src, func() weft.Request { return nbc.ReduceFunc(f.world, dst, src, add, nextRoot()) })
}

func reduceScatter(f *fixture) step {
	src, dst := f.buffer(f.size), f.buffer(1)
	return after(src, func() weft.Request { return nbc.ReduceScatter(f.world, dst, src, weft.Sum) })
}

func scan(f *fixture) step {
	src, dst := f.buffer(1), f.buffer(1)
	return after(src, func() weft.Request { return nbc.Scan(f.world, dst, src, weft.Sum) })
}

func scanFunc(f *fixture) step {
	src, dst := f.buffer(1), f.buffer(1)
	return after(src, func() weft.Request { return nbc.ScanFunc(f.world, dst, src, add) })
}

func exscan(f *fixture) step {
	src, dst := f.buffer(1), f.buffer(1)
	return after(src, func() weft.Request { return nbc.Exscan(f.world, dst, src, weft.Sum) })
}

func gather(f *fixture) step {
	src, dst, nextRoot := f.buffer(1), f.buffer(f.size), f.roots()
	return after(src, func() weft.Request { return nbc.Gather(f.world, dst, src, nextRoot()) })
}

func scatter(f *fixture) step {
	src, dst := f.buffer(f.size), f.buffer(1)
	return fromRoot(f, src, func(root int) weft.Request { return nbc.Scatter(f.world, dst, src, root) })
}

func allgather(f *fixture) step {
	src, dst := f.buffer(1), f.buffer(f.size)
	return after(src, func() weft.Request { return nbc.Allgather(f.world, dst, src) })
}

func alltoall(f *fixture) step {
	src, dst := f.buffer(f.size), f.buffer(f.size)
	return after(src, func() weft.Request { return nbc.Alltoall(f.world, dst, src) })
}

// share is how many elements a rank has in the uneven rows.
func (f *fixture) share(rank int) int { return (f.count*(rank+1) + f.size - 1) / f.size }

func (f *fixture) ownShare(int) int { return f.share(f.rank) }

// cut returns the start of each rank's block of buf.
func (f *fixture) cut(buf []float64, length func(rank int) int) [][]float64 {
	parts := make([][]float64, f.size)
	for rank := range parts {
		parts[rank] = buf[rank*f.count:][:length(rank)]
	}
	return parts
}

func gatherv(f *fixture) step {
	src, dst, nextRoot := f.buffer(1), f.cut(f.buffer(f.size), f.share), f.roots()
	mine := src[:f.share(f.rank)]
	return after(src, func() weft.Request { return nbc.Gatherv(f.world, dst, mine, nextRoot()) })
}

func scatterv(f *fixture) step {
	src, dst := f.buffer(f.size), f.buffer(1)[:f.share(f.rank)]
	parts := f.cut(src, f.share)
	return fromRoot(f, src, func(root int) weft.Request { return nbc.Scatterv(f.world, dst, parts, root) })
}

func allgatherv(f *fixture) step {
	src, dst := f.buffer(1), f.cut(f.buffer(f.size), f.share)
	mine := src[:f.share(f.rank)]
	return after(src, func() weft.Request { return nbc.Allgatherv(f.world, dst, mine) })
}

func alltoallv(f *fixture) step {
	src, dst := f.buffer(f.size), f.cut(f.buffer(f.size), f.share)
	parts := f.cut(src, f.ownShare)
	return after(src, func() weft.Request { return nbc.Alltoallv(f.world, dst, parts) })
}

func alltoallvUnknown(f *fixture) step {
	src, dst := f.buffer(f.size), make([][]float64, f.size)
	parts := f.cut(src, f.ownShare)
	return after(src, func() weft.Request { return nbc.AlltoallvAlloc(f.world, dst, parts) })
}
