// Survive counts primes, loses a rank halfway, and finishes on the ranks that are left.
//
//	weft run -n 4 --keep-going ./survive
package main

import (
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"syscall"

	"github.com/weft-hpc/weft"
	"github.com/weft-hpc/weft/nbc"
)

const (
	limit       = 1_000_000
	primesBelow = 78_498
	chunk       = 10_000 // the numbers that one rank tests in one round
)

// A checkpoint is all that the job has achieved. Every rank holds it, so none is indispensable.
type checkpoint struct{ tested, primes int }

func main() {
	victim := flag.Int("victim", 1, "the `rank` that kills itself; one that does not exist, for none")
	flag.Parse()
	if err := weft.Run(func(world *weft.Comm) error { return run(world, *victim) }); err != nil {
		log.Fatal(err)
	}
}

func run(world *weft.Comm, victim int) error {
	comm := world
	var done checkpoint
	for done.tested < limit {
		if world.Rank() == victim && done.tested >= limit/2 {
			return syscall.Kill(os.Getpid(), syscall.SIGKILL)
		}
		err := round(comm, &done)
		for lost := new(weft.RankError); errors.As(err, &lost); {
			if comm, err = comm.Shrink(); err != nil {
				return err
			}
			defer comm.Close()
			if comm.Rank() == 0 {
				fmt.Printf("lost rank %d; going on with %d ranks\n", lost.Rank, comm.Size())
			}
			err = catchUp(comm, &done)
		}
		if err != nil {
			return err
		}
	}
	if done.primes != primesBelow {
		return fmt.Errorf("counted %d primes, not %d", done.primes, primesBelow)
	}
	if comm.Rank() == 0 {
		fmt.Printf("survive on %d of %d ranks: %d primes below %d, verified\n", comm.Size(), world.Size(), done.primes, limit)
	}
	return nil
}

// round has every rank test one chunk. It leaves the checkpoint alone if it fails.
func round(comm *weft.Comm, done *checkpoint) error {
	first, found := done.tested+comm.Rank()*chunk, []int{0}
	for n := first; n < min(first+chunk, limit); n++ {
		if isPrime(n) {
			found[0]++
		}
	}
	if err := nbc.Allreduce(comm, found, found, weft.Sum).Wait(); err != nil {
		return err
	}
	*done = checkpoint{done.tested + comm.Size()*chunk, done.primes + found[0]}
	return nil
}

// catchUp gives every rank the latest checkpoint: a round can succeed on some ranks and fail on others.
func catchUp(comm *weft.Comm, done *checkpoint) error {
	latest := []int{done.tested, done.primes} // both only grow
	if err := nbc.Allreduce(comm, latest, latest, weft.Max).Wait(); err != nil {
		return err
	}
	*done = checkpoint{latest[0], latest[1]}
	return nil
}

func isPrime(n int) bool {
	for divisor := 2; divisor*divisor <= n; divisor++ {
		if n%divisor == 0 {
			return false
		}
	}
	return n > 1
}
