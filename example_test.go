package weft_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/weft-hpc/weft"
)

// Each rank greets the next in a ring. Started with no launcher, as here, the job has one rank.
func Example() {
	err := weft.Run(func(world *weft.Comm) error {
		next, previous := (world.Rank()+1)%world.Size(), (world.Rank()+world.Size()-1)%world.Size()
		got := make([]byte, 16)
		status, err := weft.Sendrecv(world, got, previous, []byte("hello"), next, 0)
		fmt.Printf("%s from rank %d\n", got[:status.Count], status.Source)
		return err
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: hello from rank 0
}

// Elements may be of any type without pointers, and the receiver need not know how many there are.
func ExampleRecvAlloc() {
	type particle struct{ X, Y, Mass float64 }
	err := weft.Run(func(world *weft.Comm) error {
		sent := weft.Isend(world, []particle{{0, 1, 2}, {3, 4, 5}}, world.Rank(), 7)
		got, status, err := weft.RecvAlloc[particle](world, weft.AnySource, weft.AnyTag)
		fmt.Println(got, "with tag", status.Tag)
		return errors.Join(err, sent.Wait())
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: [{0 1 2} {3 4 5}] with tag 7
}

// A receive that has timed out still owns its buffer, until it is canceled.
func ExampleRequest_WaitContext() {
	err := weft.Run(func(world *weft.Comm) error {
		ctx, cancel := context.WithTimeout(context.Background(), time.Millisecond)
		defer cancel()
		r := weft.Irecv(world, make([]int, 1), world.Rank(), 0, nil)
		if err := r.WaitContext(ctx); errors.Is(err, context.DeadlineExceeded) && r.Cancel() {
			fmt.Println("gave up")
			return nil
		}
		return r.Wait()
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: gave up
}

// The ranks form a grid, four wide, with a communicator for each row.
func ExampleComm_Split() {
	err := weft.Run(func(world *weft.Comm) error {
		row, err := world.Split(world.Rank()/4, world.Rank())
		if err != nil {
			return err
		}
		defer row.Close()
		fmt.Println("column", row.Rank(), "of", row.Size())
		return nil
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: column 0 of 1
}
