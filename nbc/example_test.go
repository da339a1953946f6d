package nbc_test

import (
	"fmt"
	"log"

	"github.com/weft-hpc/weft"
	"github.com/weft-hpc/weft/nbc"
)

// The sum goes on while the program computes. Started with no launcher, as here, the job has one rank.
func ExampleAllreduce() {
	err := weft.Run(func(world *weft.Comm) error {
		totals := []float64{1.5, 2}
		sum := nbc.Allreduce(world, totals, totals, weft.Sum)
		fmt.Println("computing on other data")
		err := sum.Wait()
		fmt.Println(totals)
		return err
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output:
	// computing on other data
	// [1.5 2]
}

// This finds the least value and the lowest rank that has it, as MPI_MINLOC does.
func ExampleAllreduceFunc() {
	type located struct {
		Value float64
		Rank  int
	}
	err := weft.Run(func(world *weft.Comm) error {
		least := []located{{0.25, world.Rank()}}
		err := nbc.AllreduceFunc(world, least, least, func(acc, next []located) {
			for i := range acc {
				if next[i].Value < acc[i].Value {
					acc[i] = next[i]
				}
			}
		}).Wait()
		fmt.Printf("%+v\n", least[0])
		return err
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: {Value:0.25 Rank:0}
}

// Each key goes to the rank that owns it, with no exchange of counts first.
func ExampleAlltoallvAlloc() {
	err := weft.Run(func(world *weft.Comm) error {
		out, in := make([][]int, world.Size()), make([][]int, world.Size())
		for _, key := range []int{12, 7, 30} {
			out[key%world.Size()] = append(out[key%world.Size()], key)
		}
		err := nbc.AlltoallvAlloc(world, in, out).Wait()
		fmt.Println(in)
		return err
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: [[12 7 30]]
}

// A periodic line of cells, with a copy of the neighbours' edges at its ends.
func ExampleHalo() {
	err := weft.Run(func(world *weft.Comm) error {
		right, left := (world.Rank()+1)%world.Size(), (world.Rank()+world.Size()-1)%world.Size()
		line := []int{0, 1, 2, 3, 0}
		halo := nbc.Halo(world,
			nbc.Shift[int]{Dst: line[:1], From: left, Src: line[3:4], To: right},
			nbc.Shift[int]{Dst: line[4:], From: right, Src: line[1:2], To: left})
		for range 2 {
			if err := halo.Start().Wait(); err != nil {
				return err
			}
			fmt.Println(line)
			line[1] += line[0]
		}
		return nil
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output:
	// [3 1 2 3 1]
	// [3 4 2 3 4]
}

// Each rank adds the previous rank's values to its own.
func ExampleSchedule() {
	err := weft.Run(func(world *weft.Comm) error {
		own, theirs := []int{1, 2}, make([]int, 2)
		s := nbc.NewSchedule[int](world)
		s.Send(own, (world.Rank()+1)%world.Size())
		s.Recv(theirs, (world.Rank()+world.Size()-1)%world.Size())
		s.Then()
		s.Reduce(own, theirs, weft.Sum)
		err := s.Start().Wait()
		fmt.Println(own)
		return err
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: [2 4]
}
