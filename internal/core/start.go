package core

import (
	"errors"
	"log/slog"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weft-hpc/weft/internal/board"
	"github.com/weft-hpc/weft/internal/boot"
	"github.com/weft-hpc/weft/internal/config"
	"github.com/weft-hpc/weft/internal/fault"
	"github.com/weft-hpc/weft/internal/host"
	"github.com/weft-hpc/weft/internal/network"
	"github.com/weft-hpc/weft/internal/sched"
	"github.com/weft-hpc/weft/internal/spin"
	"github.com/weft-hpc/weft/internal/transport"
	"github.com/weft-hpc/weft/internal/transport/shm"
)

// Extension adds to an engine whose transports are open and which has not yet met its peers. Its
// error fails the start of every rank.
type Extension func(*Engine) error

// SetService is for an Extension.
func (e *Engine) SetService(s Service) { e.service = s }

// AddExecutor is for an Extension. Each communicator that the program gets is given to
// newExecutor, which may return nil.
func (e *Engine) AddExecutor(newExecutor func(*Comm) (Executor, error)) {
	e.executors = append(e.executors, newExecutor)
}

// AtStop is for an Extension: release runs when the engine has stopped, before the network closes.
func (e *Engine) AtStop(release func()) { e.releases = append(e.releases, release) }

// Start joins the job and returns the world. In a ghost it serves until the job ends, and returns nil.
func Start(settings config.Settings, extensions ...Extension) (*Comm, error) {
	forced, err := sched.ParseForced(settings.Algorithms)
	if err != nil {
		return nil, fault.Invalid("%w", err)
	}
	job, err := boot.Join(settings)
	if err != nil {
		return nil, err
	}
	e := &Engine{
		Settings: settings, Job: job,
		tuning: sched.Tuning{Forced: forced}, quota: unreceivedLimit / job.Size,
		peers: make([]*peer, job.Size), comms: map[uint64]*Comm{}, recent: noComm,
		handshakes: map[uint32]*Op{}, offers: map[offerID]*message{},
	}
	e.spinBudget, e.watched = maxSpin, job.Rank
	o := opening{Engine: e}
	failure := o.open(append(slices.Clip(extensions), watchForStalls))
	if err = o.publish(failure); err != nil {
		e.release(true)
		_, secondary := errors.AsType[*host.MemberError](failure)
		_ = job.Leave(failure != nil && !secondary)
		return nil, err
	}
	e.Enter()
	if e.trace != nil {
		e.tracePhase()
	}
	e.helper.Start(e.serve)
	if e.Roles.Ghost(job.Rank) {
		return nil, e.haunt()
	}
	world := e.newGroup(e.Roles.ranks)
	e.world, e.farewell = e.adopt(worldContext, world, e.firstPlace(0)), e.adopt(farewellContext, world, e.firstPlace(1))
	e.watchNext()
	e.Flush()
	e.Leave()
	if _, err := e.world.equip(nil); err != nil {
		return nil, err
	}
	return e.world, nil
}

// opening is an engine during start-up.
type opening struct {
	*Engine
	card      []byte
	published bool
}

// publish ends start-up on every process alike, unless it has been called before.
func (e *opening) publish(failure error) error {
	if e.published || e.Job.Size == 1 {
		return failure
	}
	e.published = true
	return e.Job.Publish(e.card, failure)
}

// joinHost meets the other processes of this host. They cannot tell one that died on its way there
// from one that is slow, but the launcher can. So after a while they go on to its last barrier.
func (e *opening) joinHost(members []int, failure error) (*host.Group, error) {
	type outcome struct {
		group *host.Group
		err   error
	}
	job, joined := e.Job, make(chan outcome, 1)
	go func() {
		group, err := host.Join(job.ID, job.Token, job.Rank, members, e.Settings.CMA)
		joined <- outcome{group, err}
	}()
	select {
	case o := <-joined:
		return o.group, errors.Join(failure, o.err)
	case <-time.After(hostPatience):
	}
	if err := e.publish(failure); err != nil {
		go func() {
			if o := <-joined; o.group != nil {
				_ = o.group.Close()
			}
		}()
		return nil, err
	}
	o := <-joined
	return o.group, o.err
}

const hostPatience = time.Second

// open sets up everything that needs no peer's card.
func (e *opening) open(extensions []Extension) (err error) {
	job := e.Job
	var members []int
	for process, h := range job.Hosts {
		if h == job.Hosts[job.Rank] {
			members = append(members, process)
		}
	}
	// Both steps are collective, so neither is skipped because the other failed.
	var networkErr error
	if len(members) < job.Size {
		e.card, networkErr = e.openNetwork()
	}
	if e.Group, err = e.joinHost(members, networkErr); err != nil {
		return err
	}
	if e.Roles, err = assignRoles(job.Hosts, e.Settings.Ghosts); err != nil {
		return err
	}
	if e.Settings.Progress == config.ProgressGhost && e.Settings.Ghosts == 0 {
		return fault.Invalid("WEFT_PROGRESS=ghost needs ghosts: set WEFT_GHOSTS, or use weft run --ghosts")
	}
	if refusal := e.Group.CMARefusal; refusal != nil && !errors.Is(refusal, host.ErrCMAOff) && e.Group.Index == 0 && len(members) > 1 {
		slog.Warn("weft: copying through shared memory, since cross-memory attach is refused", "cause", refusal)
	}
	e.Memory.Group = e.Group
	e.crowded = e.Group.Crowded || job.OneMachine && len(members) < job.Size && job.Size > launcherCores()
	if e.Shm, err = shm.Open(e.Group, job.Size, (*sink)(e.Engine)); err != nil {
		return err
	}
	if !e.crowded {
		e.expressPatience = spin.Pauses(expressWait)
		e.Shm.Pace()
	}
	if e.Network.RDMA != nil {
		e.Group.Heap.OnChunk = e.register
	}
	for _, extend := range extensions {
		if err := extend(e.Engine); err != nil {
			return err
		}
	}
	return e.openBackground()
}

func (e *Engine) openNetwork() (card []byte, err error) {
	job, offering := e.Job, network.Offer(e.Settings)
	common, err := job.Common(offering.Bits())
	if err != nil {
		offering.Close()
		return nil, err
	}
	e.Network, card, err = offering.Open(
		transport.Job{Self: job.Rank, Size: job.Size, Token: job.Token, Card: job.Card},
		network.Hints{Common: common, OneMachine: job.OneMachine, Route: job.Route},
		(*sink)(e))
	if err == nil {
		e.tuning.Datagram = e.Network.Traits().Datagram
	}
	return card, err
}

// launcherCores counts the cores that the processes of this machine share, however they are bound.
func launcherCores() int {
	var cores unix.CPUSet
	_ = unix.SchedGetaffinity(os.Getppid(), &cores) // on failure, none: yielding is the safe mistake
	return cores.Count()
}

// firstPlace returns the place of the board of the i'th communicator that exists from the start.
func (e *Engine) firstPlace(i int) host.Place {
	return e.Group.Heap.Common() + host.Place(i*board.Size(len(e.Group.Members)))
}

// register keeps a chunk of the shared heap known to the card. If the card will not have it, each
// transfer registers what it needs.
func (e *Engine) register(chunk []byte) (release func(), err error) {
	e.Enter()
	defer e.unlock()
	if e.stopped {
		return nil, fault.ErrClosed
	}
	region, _ := e.Network.RDMA.Retain(chunk)
	return func() {
		e.Enter()
		defer e.unlock()
		if region != nil && !e.stopped {
			region.Release()
		}
	}, nil
}
