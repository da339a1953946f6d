package nbc

import (
	"fmt"
	"reflect"
	"runtime/debug"

	"github.com/weft-hpc/weft"
	"github.com/weft-hpc/weft/internal/core"
	"github.com/weft-hpc/weft/internal/kernel"
	"github.com/weft-hpc/weft/internal/mem"
	"github.com/weft-hpc/weft/internal/pool"
	"github.com/weft-hpc/weft/internal/sched"
)

// Reduce combines all ranks' src, element by element, into the root's dst.
func Reduce[T weft.Number](c *weft.Comm, dst, src []T, op weft.Op, root int) weft.Request {
	var k call
	withOp(&k, c, sched.Reduce, dst, src, op)
	return k.reduceTo(root)
}

// Allreduce combines all ranks' src, element by element, into every rank's dst.
func Allreduce[T weft.Number](c *weft.Comm, dst, src []T, op weft.Op) weft.Request {
	var k call
	withOp(&k, c, sched.Allreduce, dst, src, op)
	k.equal()
	return k.start()
}

// ReduceScatter combines all ranks' src, element by element, and gives each rank its block in dst.
func ReduceScatter[T weft.Number](c *weft.Comm, dst, src []T, op weft.Op) weft.Request {
	var k call
	withOp(&k, c, sched.ReduceScatter, dst, src, op)
	k.blocks(k.Src, "src", k.Dst, "dst")
	return k.start()
}

// Scan gives each rank the combination of its own src and those of the ranks below it.
func Scan[T weft.Number](c *weft.Comm, dst, src []T, op weft.Op) weft.Request {
	var k call
	withOp(&k, c, sched.Scan, dst, src, op)
	k.equal()
	return k.start()
}

// Exscan is [Scan] without the rank's own src. Rank 0 gets the operator's identity.
func Exscan[T weft.Number](c *weft.Comm, dst, src []T, op weft.Op) weft.Request {
	var k call
	withOp(&k, c, sched.Exscan, dst, src, op)
	k.equal()
	return k.start()
}

// AllreduceFunc is [Allreduce] with the program's own operator, which must be associative and need
// not commute: combine sets acc[i] = acc[i] ∘ next[i], where acc comes from lower ranks.
//
// It runs only in this process, on any goroutine, on pieces of whole elements, which may be other
// ranks' share of the work. It must not keep its arguments, change next, block or call Weft. A panic
// in it cannot be recovered: it ends the process, and so fails the other ranks' calls.
func AllreduceFunc[T any](c *weft.Comm, dst, src []T, combine func(acc, next []T)) weft.Request {
	var k call
	withFunc(&k, c, sched.Allreduce, dst, src, combine)
	k.equal()
	return k.start()
}

// ReduceFunc is [Reduce] with an operator as for [AllreduceFunc].
func ReduceFunc[T any](c *weft.Comm, dst, src []T, combine func(acc, next []T), root int) weft.Request {
	var k call
	withFunc(&k, c, sched.Reduce, dst, src, combine)
	return k.reduceTo(root)
}

// ScanFunc is [Scan] with an operator as for [AllreduceFunc].
func ScanFunc[T any](c *weft.Comm, dst, src []T, combine func(acc, next []T)) weft.Request {
	var k call
	withFunc(&k, c, sched.Scan, dst, src, combine)
	k.equal()
	return k.start()
}

func (k *call) reduceTo(root int) weft.Request {
	if k.rooted(root) {
		k.equal()
	} else {
		k.Dst, k.Bytes = nil, len(k.Src)
	}
	return k.start()
}

func withOp[T any](k *call, c *weft.Comm, kind sched.Kind, dst, src []T, op weft.Op) {
	describe(k, c, kind, dst, src)
	k.Op = kernel.Op(op)
	if k.Reducer = core.Builtin(k.Type, k.Op); k.Reducer == nil {
		k.refuse("%v cannot reduce elements of type %v", op, reflect.TypeFor[T]())
	}
}

func withFunc[T any](k *call, c *weft.Comm, kind sched.Kind, dst, src []T, combine func(acc, next []T)) {
	describe(k, c, kind, dst, src)
	if k.Reducer = combiner[T](combine); combine == nil {
		k.refuse("combine is nil")
	}
}

// combiner adapts a program's operator to the engine's three operands.
type combiner[T any] func(acc, next []T)

func (f combiner[T]) Combine(dst, left, right []byte) {
	if len(dst) == 0 {
		return
	}
	if mem.Overlap(dst, right) {
		saved := pool.Borrow(len(right))
		defer saved.Return()
		right = saved.Bytes[:copy(saved.Bytes, right)]
	}
	copy(dst, left)
	returned := false
	defer func() {
		if !returned {
			crash(recover())
		}
	}()
	f(mem.View[T](dst), mem.View[T](right))
	returned = true
}

// crash ends the process for a combine function that has not returned. Unwinding would leave the
// engine locked and a reduction half done, with every rank waiting for it.
func crash(cause any) {
	if cause == nil {
		cause = "its goroutine exited"
	}
	report := fmt.Sprintf("weft: in a combine function: %v\n\n%s", cause, debug.Stack())
	go panic(report)
	select {}
}

// Identity is never called: Exscan has no such form.
func (combiner[T]) Identity([]byte) {}
