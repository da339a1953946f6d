// Hello adds up the ranks' numbers: weft run -n 4 ./hello
package main

import (
	"fmt"
	"log"

	"github.com/weft-hpc/weft"
	"github.com/weft-hpc/weft/nbc"
)

func main() {
	if err := weft.Run(hello); err != nil {
		log.Fatal(err)
	}
}

func hello(world *weft.Comm) error {
	sum, n := []int{world.Rank()}, world.Size()
	request := nbc.Allreduce(world, sum, sum, weft.Sum) // goes on while we print
	fmt.Printf("hello from rank %d of %d\n", world.Rank(), n)
	if err := request.Wait(); err != nil {
		return err
	}
	if want := n * (n - 1) / 2; sum[0] != want {
		return fmt.Errorf("the ranks add up to %d, not %d", sum[0], want)
	}
	return nil
}
