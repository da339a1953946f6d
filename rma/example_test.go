package rma_test

import (
	"errors"
	"fmt"
	"log"

	"github.com/weft-hpc/weft"
	"github.com/weft-hpc/weft/rma"
)

// All ranks fill a histogram on rank 0. Started with no launcher, as here, the job has one rank.
func Example() {
	err := weft.Run(func(world *weft.Comm) error {
		bins, err := rma.Allocate[int](world, 4)
		if err != nil {
			return err
		}
		defer bins.Close()
		err = errors.Join(bins.AccumulateAt([]int{1, 1, 1}, 0, []int{3, 0, 3}, weft.Sum), bins.Fence())
		if world.Rank() == 0 {
			fmt.Println(bins.Local())
		}
		return err
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: [1 0 0 2]
}

// Ranks draw tasks from a counter, whose owner need not take part.
func ExampleWindow_FetchOp() {
	err := weft.Run(func(world *weft.Comm) error {
		counter, err := rma.Allocate[int](world, 1)
		if err != nil {
			return err
		}
		defer counter.Close()
		for {
			task, err := counter.FetchOp(1, 0, 0, weft.Sum)
			if err != nil || task >= 2 {
				return err
			}
			fmt.Println("task", task)
		}
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output:
	// task 0
	// task 1
}

// Data and the news of its arrival travel together, with no flush.
func ExampleWindow_PutSignal() {
	const arrived = 0
	err := weft.Run(func(world *weft.Comm) error {
		inbox, err := rma.Allocate[float64](world, 2)
		if err != nil {
			return err
		}
		defer inbox.Close()
		if err := inbox.PutSignal([]float64{0.5, 8}, (world.Rank()+1)%world.Size(), 0, arrived); err != nil {
			return err
		}
		err = inbox.WaitSignal(arrived, 1)
		fmt.Println(inbox.Local())
		return err
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: [0.5 8]
}

// This reads the middle column of rank 0's 3×3 matrix.
func ExampleWindow_GetStrided() {
	err := weft.Run(func(world *weft.Comm) error {
		matrix, err := rma.Create(world, []int{1, 2, 3, 4, 5, 6, 7, 8, 9})
		if err != nil {
			return err
		}
		defer matrix.Close()
		column := make([]int, 3)
		err = errors.Join(matrix.GetStrided(column, 0, 1, rma.Stride{Count: 3, Block: 1, Local: 1, Remote: 3}), matrix.Flush(0))
		fmt.Println(column)
		return err
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: [2 5 8]
}
