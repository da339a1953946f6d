package weft

import (
	"errors"
	"fmt"
	"os"
	"sync/atomic"

	"github.com/weft-hpc/weft/internal/boot"
	"github.com/weft-hpc/weft/internal/config"
	"github.com/weft-hpc/weft/internal/core"
	"github.com/weft-hpc/weft/internal/fault"
	"github.com/weft-hpc/weft/internal/mcast"
	"github.com/weft-hpc/weft/internal/offloaded"
	"github.com/weft-hpc/weft/internal/window"
)

// Run joins the job, calls main with the communicator of all ranks, and leaves once every rank has
// returned. Started with no launcher, the job has one rank.
//
// If main returns an error or panics, the other ranks' calls fail with a [*RankError] that quotes
// it, and Run at once returns the error or goes on panicking. In a ghost process (WEFT_GHOSTS), Run
// serves the other ranks and never calls main.
func Run(main func(world *Comm) error, opts ...Option) error {
	world, err := start(opts)
	if world == nil {
		return err
	}
	err = errors.New("its main goroutine exited")
	defer func() {
		value := recover()
		if value != nil {
			err = fmt.Errorf("panic: %v", value)
		}
		if err != nil {
			world.core().Fail(err)
		}
		if value != nil {
			panic(value)
		}
	}()
	if err = main(world); err != nil {
		return err
	}
	return world.Close()
}

// Init joins the job, for a program that cannot use [Run], and returns the communicator of all
// ranks. Close that to leave: a process that exits without doing so counts as dead. In a ghost
// process, Init serves the other ranks and then exits.
func Init(opts ...Option) (*Comm, error) {
	world, err := start(opts)
	if world == nil && err == nil {
		os.Exit(0)
	}
	return world, err
}

// launched is set once this process has used up its place in a launcher's job.
var launched atomic.Bool

// extensions are the parts of the engine that live in packages above it.
var extensions = []core.Extension{core.Trace, window.Install, offloaded.Install, mcast.Install}

func start(opts []Option) (*Comm, error) {
	settings, err := config.FromEnv()
	for _, opt := range opts {
		err = errors.Join(err, opt.apply(&settings))
	}
	if err != nil {
		return nil, fault.Invalid("%w", err)
	}
	if launched.Load() || boot.Launched(settings) && launched.Swap(true) {
		return nil, fault.Invalid("a process can join its job only once: pass the world around, or Dup it")
	}
	world, err := core.Start(settings, extensions...)
	return (*Comm)(world), err
}
