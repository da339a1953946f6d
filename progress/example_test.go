package progress_test

import (
	"errors"
	"fmt"
	"log"

	"github.com/weft-hpc/weft"
	"github.com/weft-hpc/weft/progress"
	"github.com/weft-hpc/weft/rma"
)

// A program that knows its phases can say so, one window and one rank at a time.
func ExampleMode() {
	err := weft.Run(func(world *weft.Comm) error {
		w, err := rma.Allocate[float64](world, 1000)
		if err != nil {
			return err
		}
		defer w.Close()
		for _, phase := range []struct {
			name string
			mode progress.Mode
		}{{"multiply", progress.Helper}, {"transpose", progress.Caller}} {
			if err := errors.Join(w.SetProgress(phase.mode), w.Fence()); err != nil {
				return err
			}
			fmt.Println(phase.name, "is served by the", phase.mode)
		}
		return nil
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output:
	// multiply is served by the helper
	// transpose is served by the caller
}
