package bench

import (
	"context"
	"errors"
	"sync"

	"github.com/weft-hpc/weft"
)

const (
	streamDepth   = 64
	backlog       = 10_000
	backlogTag    = 7
	conversations = 8
	exchanges     = 16
)

var messageOperations = []operation{
	{"pingpong", "a round trip with Send and Recv", pingpong[float64]},
	{"pingpong-bytes", "the same on bytes at an odd address: any SIZE", pingpong[byte]},
	{"pingpong-alloc", "the same on a buffer from Alloc", onAlloc(pingpong[float64])},
	{"pingpong-done", "the same, receiving from Request.Done", pingpongDone},
	{"pingpong-context", "the same with Request.WaitContext", pingpongContext},
	{"pingpong-test", "the same, polling Request.Test", pingpongTest},
	{"pingpong-any", "the same from AnySource", pingpongAny},
	{"pingpong-backlog", "the same from AnySource, behind 10,000 unmatched messages", pingpongBacklog},
	{"pingpong-probe", "the same with Probe before Recv", pingpongProbe},
	{"pingpong-unknown", "the same with RecvAlloc", pingpongUnknown},
	{"stream", "64 messages in flight, then an empty reply", stream},
	{"goroutines", "8 goroutines on one Comm make 16 round trips each", goroutines},
	{"sendrecv", "every rank sends to the next and receives from the previous", sendrecv},
}

func idle() error { return nil }

func pingpong[T weft.Number](f *fixture) step {
	buf := buffer[T](f, 1)
	return roundTrip(f, buf, 0, func() error {
		_, err := weft.Recv(f.world, buf, 1-f.rank, 0)
		return err
	})
}

// roundTrip has rank 0 send buf and rank 1 answer. Each takes the other's message with receive.
func roundTrip[T any](f *fixture, buf []T, tag int, receive step) step {
	switch f.rank {
	case 0:
		return func() error {
			if err := weft.Send(f.world, buf, 1, tag); err != nil {
				return err
			}
			return receive()
		}
	case 1:
		return func() error {
			if err := receive(); err != nil {
				return err
			}
			return weft.Send(f.world, buf, 0, tag)
		}
	default:
		return idle
	}
}

// pingpongAwaiting receives with Irecv and ends the request with await.
func pingpongAwaiting(f *fixture, await func(weft.Request) error) step {
	buf := f.buffer(1)
	return roundTrip(f, buf, 0, func() error { return await(weft.Irecv(f.world, buf, 1-f.rank, 0, nil)) })
}

func pingpongDone(f *fixture) step {
	return pingpongAwaiting(f, func(r weft.Request) error {
		<-r.Done()
		return r.Wait()
	})
}

func pingpongContext(f *fixture) step {
	// A context that could end, as a real program's can: Background has no channel to watch.
	ctx, cancel := context.WithCancel(context.Background())
	f.later(func() error { cancel(); return nil })
	return pingpongAwaiting(f, func(r weft.Request) error { return r.WaitContext(ctx) })
}

func pingpongTest(f *fixture) step {
	return pingpongAwaiting(f, func(r weft.Request) error {
		for {
			if done, err := r.Test(); done || err != nil {
				return err
			}
		}
	})
}

func pingpongAny(f *fixture) step {
	buf := f.buffer(1)
	return roundTrip(f, buf, 0, func() error {
		_, err := weft.Recv(f.world, buf, weft.AnySource, 0)
		return err
	})
}

func pingpongBacklog(f *fixture) step {
	if f.rank > 1 {
		return idle
	}
	unwanted, sends := make([]float64, 1), make([]weft.Request, backlog)
	for i := range sends {
		sends[i] = weft.Isend(f.world, unwanted, 1-f.rank, backlogTag)
	}
	f.later(func() error {
		drain := make([]float64, 1)
		for range backlog {
			if _, err := weft.Recv(f.world, drain, 1-f.rank, backlogTag); err != nil {
				return err
			}
		}
		return weft.WaitAll(sends...)
	})
	return pingpongAny(f)
}

func pingpongProbe(f *fixture) step {
	buf := f.buffer(1)
	return roundTrip(f, buf, 0, func() error {
		status, err := weft.Probe[float64](f.world, 1-f.rank, 0)
		if err == nil {
			_, err = weft.Recv(f.world, buf[:status.Count], 1-f.rank, 0)
		}
		return err
	})
}

func pingpongUnknown(f *fixture) step {
	return roundTrip(f, f.buffer(1), 0, func() error {
		_, _, err := weft.RecvAlloc[float64](f.world, 1-f.rank, 0)
		return err
	})
}

func stream(f *fixture) step {
	if f.rank > 1 {
		return idle
	}
	buf, requests := f.buffer(streamDepth), make([]weft.Request, streamDepth)
	return func() error {
		for i := range requests {
			if message := buf[i*f.count:][:f.count]; f.rank == 0 {
				requests[i] = weft.Isend(f.world, message, 1, 0)
			} else {
				requests[i] = weft.Irecv(f.world, message, 0, 0, nil)
			}
		}
		if err := weft.WaitAll(requests...); err != nil {
			return err
		}
		if f.rank == 1 {
			return weft.Send(f.world, buf[:0], 0, 1)
		}
		_, err := weft.Recv(f.world, buf[:0], 1, 1)
		return err
	}
}

func goroutines(f *fixture) step {
	if f.rank > 1 {
		return idle
	}
	src, dst := f.buffer(conversations), f.buffer(conversations)
	var talkers [conversations]func()
	var errs [conversations]error
	for tag := range talkers {
		exchange := roundTrip(f, src[tag*f.count:][:f.count], tag, func() error {
			_, err := weft.Recv(f.world, dst[tag*f.count:][:f.count], 1-f.rank, tag)
			return err
		})
		talkers[tag] = func() {
			for i := 0; i < exchanges && errs[tag] == nil; i++ {
				errs[tag] = exchange()
			}
		}
	}
	var talking sync.WaitGroup
	return func() error {
		for _, talk := range talkers {
			talking.Go(talk)
		}
		talking.Wait()
		return errors.Join(errs[:]...)
	}
}

func sendrecv(f *fixture) step {
	src, dst := f.buffer(1), f.buffer(1)
	return func() error {
		produce(src)
		_, err := weft.Sendrecv(f.world, dst, f.previous, src, f.next, 0)
		return err
	}
}
