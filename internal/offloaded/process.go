// Package offloaded runs the core's broadcasts, barriers and allgathers as task lists.
//
// On a communicator that spans hosts, the lowest rank of each host is its leader, and the leaders form
// an offload.Group. Within a host, data moves to and from the leader by the core's own schedules.
package offloaded

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"

	"github.com/weft-hpc/weft/internal/config"
	"github.com/weft-hpc/weft/internal/core"
	"github.com/weft-hpc/weft/internal/sched"
	"github.com/weft-hpc/weft/offload"
)

// openers start the executors that can be named. WEFT_OFFLOAD=auto names none: the software executor
// slows short collectives and has gained only in an emulator, and the mlx5 one has never run on hardware.
var openers = map[config.Offload]func(offload.Options) (*offload.Device, error){
	config.OffloadSoftware: offload.OpenSoftware,
	config.OffloadMLX5:     offload.OpenMLX5,
}

// process is what the communicators of an engine share.
type process struct {
	engine   *core.Engine
	device   *offload.Device
	running  context.Context // ends when the engine stops
	watchers sync.WaitGroup
	tags     int // given out for the backchannel; guarded by the engine's lock
}

// Install is the core.Extension. It comes before any other that adds an executor.
func Install(e *core.Engine) error {
	s := &e.Settings
	open := openers[s.Offload]
	if open == nil || e.Roles.Ghost(e.Job.Rank) {
		return nil
	}
	options := offload.Options{Device: s.Device, Port: s.Port}
	if s.GID >= 0 {
		options.GID = &s.GID
	}
	device, err := open(options)
	if err != nil {
		return fmt.Errorf("WEFT_OFFLOAD=%s cannot start; unset it to run collectives on the host: %w", s.Offload, err)
	}
	running, stop := context.WithCancel(context.Background())
	p := &process{engine: e, device: device, running: running}
	e.AddExecutor(p.equip)
	e.AtStop(func() {
		stop()
		_ = device.Close() // stops the groups; there is nobody left to tell of a failure
		p.watchers.Wait()
	})
	return nil
}

// equip connects a communicator's leaders. If any of them fails, every rank does.
func (p *process) equip(c *core.Comm) (core.Executor, error) {
	if c.OneHost() {
		return nil, nil
	}
	e := p.engine
	tags := make([]int, c.Size())
	e.Enter()
	tags[c.Rank()], p.tags = p.tags, (p.tags+1)&math.MaxInt32
	e.Leave()
	if err := core.Exchange(c, tags, core.ForDup); err != nil {
		return nil, err
	}

	x := &executor{process: p, comm: c, layout: newLayout(c)}
	var failure error
	if x.leads() {
		x.group, failure = p.device.NewGroup(offload.GroupConfig{
			Rank: x.host, Size: len(x.leaders), Algorithms: e.Settings.Algorithms,
			Exchange: x.exchange(tags),
		})
	}
	if x.group != nil {
		failure = x.group.Connected()
	}
	if err := agree(c, failure); err != nil {
		if x.group != nil {
			x.group.Abort(nil)
			_ = x.group.Stopped()
		}
		return nil, err
	}

	e.Enter()
	defer e.Leave()
	x.next = c.Depute(x)
	if x.group != nil {
		x.unfinished.Store(x.next)
		p.watchers.Go(x.watch)
	}
	return x, nil
}

// agree returns, on every rank, the failure of the first rank that has one of its own.
func agree(c *core.Comm, failure error) error {
	failed := make([]bool, c.Size())
	failed[c.Rank()] = failure != nil && !errors.Is(failure, offload.ErrNeighbour)
	if err := core.Exchange(c, failed, core.ForDup); err != nil {
		return err
	}
	culprit := slices.Index(failed, true)
	if culprit < 0 {
		return failure
	}
	text := make([]byte, 512)
	if culprit == c.Rank() {
		copy(text, failure.Error())
	}
	err := c.Start(&core.Call{Kind: sched.Bcast, Purpose: core.ForDup, Root: culprit, Element: 1, Bytes: len(text), Dst: text}).Wait()
	if err != nil {
		return err
	}
	return fmt.Errorf("weft: rank %d cannot offload a communicator's collectives: %s", culprit, bytes.TrimRight(text, "\x00"))
}

// exchange carries a group's addresses. Each rank receives under its own entry of tags.
func (x *executor) exchange(tags []int) offload.Exchange {
	e, channel := x.engine, x.engine.Backchannel()
	return func(ctx context.Context, messages map[int][]byte) (map[int][]byte, error) {
		replies := map[int][]byte{}
		var requests []core.Request
		for member, message := range messages {
			rank := x.leaders[member]
			peer := e.Roles.Rank(x.comm.Process(rank))
			replies[member] = make([]byte, len(message))
			requests = append(requests,
				channel.Irecv(replies[member], 1, peer, tags[x.comm.Rank()], nil),
				channel.Isend(message, peer, tags[rank]))
		}
		var err error
		for _, r := range requests {
			if err == nil {
				err = r.WaitContext(ctx)
			}
			r.Cancel()
		}
		return replies, err
	}
}
