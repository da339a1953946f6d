package main

import (
	"errors"
	"runtime"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// A floor times what the hardware needs for a row's work, with no library, in nanoseconds.
type floor func(bytes int) (float64, error)

// floorOf returns the row's floor, or nil if it has none.
func floorOf(s set, r row) floor {
	switch {
	case s.fabric != oneHost:
		return nil
	case r == row{"pingpong", 8, 2} && runtime.GOMAXPROCS(0) > 1:
		return twoCrossings
	case r == row{"put", mib, 2}:
		return memoryCopy
	default:
		return nil
	}
}

// medianBatch returns the median over nine batches of the time that one call of step takes.
func medianBatch(calls int, step func()) float64 {
	times := make([]float64, 9)
	for i := range times {
		start := time.Now()
		for range calls {
			step()
		}
		times[i] = float64(time.Since(start)) / float64(calls)
	}
	return median(times)
}

func memoryCopy(bytes int) (float64, error) {
	dst, src := make([]byte, bytes), make([]byte, bytes)
	for i := range src {
		src[i] = 1 // untouched pages would all be the kernel's one page of zeros
	}
	return medianBatch(200, func() { copy(dst, src) }), nil
}

// twoCrossings times a cache line going from the first core to the second and back.
func twoCrossings(int) (ns float64, err error) {
	cores, err := allowedCores()
	if err != nil {
		return 0, err
	}
	if len(cores) < 2 {
		return 0, errors.New("it takes two cores")
	}
	const home, away, stop = 0, 1, 2
	line := new(struct {
		_    [128]byte
		ball atomic.Uint32
		_    [128]byte
	})
	server := onCore(cores[0], func() {
		ns = medianBatch(20_000, func() {
			for line.ball.Store(away); line.ball.Load() != home; {
				continue
			}
		})
		line.ball.Store(stop)
	})
	returner := onCore(cores[1], func() {
		for ball := line.ball.Load(); ball != stop; ball = line.ball.Load() {
			if ball == away {
				line.ball.Store(home)
			}
		}
	})
	err = errors.Join(<-server, <-returner)
	return ns, err
}

// onCore runs f on a thread bound to the core. It runs f even if binding fails, as another may wait for it.
func onCore(core int, f func()) <-chan error {
	done := make(chan error, 1)
	go func() {
		runtime.LockOSThread() // never unlocked, so that the binding ends with the thread
		var only unix.CPUSet
		only.Set(core)
		err := unix.SchedSetaffinity(0, &only)
		f()
		done <- err
	}()
	return done
}

// The main thread never ends, so it must not be one of those that onCore binds.
func init() { runtime.LockOSThread() }

func allowedCores() ([]int, error) {
	var allowed unix.CPUSet
	if err := unix.SchedGetaffinity(0, &allowed); err != nil {
		return nil, err
	}
	var cores []int
	for core := 0; len(cores) < allowed.Count(); core++ {
		if allowed.IsSet(core) {
			cores = append(cores, core)
		}
	}
	return cores, nil
}
