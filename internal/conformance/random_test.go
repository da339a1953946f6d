package conformance

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"testing"

	"github.com/weft-hpc/weft"
	"github.com/weft-hpc/weft/rma"
)

// Each rank starts the operations on four communicators, from a goroutine for each. WEFT_TEST_SEED
// picks another sequence.
func TestRandomOperations(t *testing.T) {
	for _, job := range randomJobs {
		job.run(t, func(t *testing.T, world *weft.Comm) {
			var seed uint64
			ok(t, second(fmt.Sscan(cmp.Or(os.Getenv("WEFT_TEST_SEED"), "1"), &seed)))
			var walks []*walk
			for i, colorAndKey := range [][2]int{{0, 0}, {0, -world.Rank()}, {world.Rank() % 2, 0}, {world.Rank() / 2, 0}} {
				c, err := world.Split(colorAndKey[0], colorAndKey[1])
				ok(t, err)
				defer c.Close()
				walks = append(walks, &walk{
					c: c, w: window[int64](t, c, []memory{allocated, onHeap}[i%2], 1+(1+inFlight*c.Size())*slotLength),
					common: rand.New(rand.NewPCG(seed, uint64(i))), own: rand.New(rand.NewPCG(seed, uint64(4+4*world.Rank()+i))),
				})
			}
			ok(t, together(len(walks), func(i int) error { return walks[i].run(job.operations / len(walks)) }))
			for _, k := range walks {
				eachOnce(t, k.c, k.tickets)
			}
		})
	}
}

// A randomJob is a setup, and how many operations each of its ranks starts.
type randomJob struct {
	setup
	operations int
}

const (
	inFlight   = 5 // on each communicator
	slotLength = 2500
)

// A walk is one goroutine's operations. The ranks start the same ones, and finish them in orders
// of their own.
type walk struct {
	c           *weft.Comm
	w           *rma.Window[int64] // a counter, constants, and a slot for each operation in flight of each origin
	common, own *rand.Rand
	slots       [inFlight]flight
	tickets     []int64
}

type flight struct {
	started
	name string
	wait func(weft.Request) error
}

func (k *walk) run(operations int) error {
	copy(k.w.Local()[1:], pattern[int64](slotLength, k.c.Rank()))
	if err := k.w.Fence(); err != nil {
		return err
	}
	for i := range operations {
		slot := k.own.IntN(inFlight)
		if err := k.finish(slot); err != nil {
			return errors.Join(err, k.c.Close(), k.w.Close())
		}
		name, s := k.start(i, slot)
		k.slots[slot] = flight{s, name, waysToWait[k.own.IntN(len(waysToWait))]}
	}
	return together(inFlight, k.finish)
}

func (k *walk) finish(slot int) error {
	s := k.slots[slot]
	if s.verify == nil {
		return nil
	}
	if err := errors.Join(s.wait(s.Request), s.verify()); err != nil {
		return fmt.Errorf("%s: %w", s.name, err)
	}
	return nil
}

// length is mostly short, and now and then beyond every limit between protocols.
func (k *walk) length() int {
	return k.common.IntN(choose(k.common.IntN(500) == 0, 90_000, choose(k.common.IntN(20) == 0, 5000, 20)))
}

func (k *walk) start(i, slot int) (string, started) {
	c, n, distance := k.c, k.length(), k.common.IntN(k.c.Size())
	from, to := (c.Rank()+c.Size()-distance)%c.Size(), (c.Rank()+distance)%c.Size()
	switch kind := k.common.IntN(10); {
	case kind < 4:
		x := trial{c: c, n: n, root: distance, inPlace: k.own.IntN(2) == 0, seed: i}
		which := collectives[k.common.IntN(len(collectives))]
		return which.describe(x), which.start(x)
	case kind < 7:
		dst := make([]uint32, n)
		sent := weft.Isend(c, pattern[uint32](n, c.Rank(), i), to, i)
		received := weft.Irecv(c, dst, choose(k.own.IntN(2) == 0, from, weft.AnySource), i, nil)
		return fmt.Sprint("a message of ", n), started{received, func() error {
			return errors.Join(sent.Wait(), differ(pattern[uint32](n, from, i), dst))
		}}
	}
	return k.access(min(n, slotLength), to, 1+(1+inFlight*c.Rank()+slot)*slotLength, i)
}

func (k *walk) access(n, to, offset, i int) (string, started) {
	w, src, got := k.w, pattern[int64](n, i), make([]int64, n)
	switch k.own.IntN(4) {
	case 0:
		return fmt.Sprint("Iget of ", n), expect(w.Iget(got, to, 1), got, func() []int64 { return pattern[int64](n, to) })
	case 1:
		return fmt.Sprint("Iput of ", n), started{w.Iput(src, to, offset), func() error {
			return errors.Join(w.Iget(got, to, offset).Wait(), differ(src, got))
		}}
	case 2:
		err := errors.Join(w.Accumulate(src, to, offset, weft.Replace), w.GetAccumulate(got, src, to, offset, weft.Sum))
		return fmt.Sprint("accumulates of ", n), started{verify: func() error { return errors.Join(err, w.Flush(to), differ(src, got)) }}
	}
	ticket, err := w.FetchOp(1, 0, 0, weft.Sum)
	k.tickets = append(k.tickets, ticket)
	return "FetchOp", started{verify: func() error { return err }}
}
