//go:build rdma

package rc

import (
	"bytes"
	"encoding/hex"
	"errors"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/weft-hpc/weft/internal/config"
	"github.com/weft-hpc/weft/internal/fabric"
	"github.com/weft-hpc/weft/internal/transport"
	"github.com/weft-hpc/weft/internal/transport/transporttest"
	"github.com/weft-hpc/weft/verbs"
)

func openPort(t testing.TB) *fabric.Port {
	port, err := fabric.Open(config.Default())
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, port.Close()) })
	return port
}

func opener(t testing.TB) transporttest.Opener {
	port := openPort(t)
	return func(job transport.Job, sink transport.Sink) (transport.Transport, []byte, error) {
		return Open(job, sink, port)
	}
}

func TestContract(t *testing.T) { transporttest.Run(t, opener(t)) }

// cramped is the least that Open would settle for: every resource runs out all the time.
var cramped = sizes{receives: 8, sendBuffers: 4, requests: 8, sendDepth: 8, cacheBytes: 1 << 20}

func openerWith(t testing.TB, sizes sizes) transporttest.Opener {
	port := openPort(t)
	return func(job transport.Job, sink transport.Sink) (transport.Transport, []byte, error) {
		return open(job, sink, port, sizes)
	}
}

func rcOf(p *transporttest.Process) *Transport { return p.Transport.(*Transport) }

// tally is a Completion for any number of operations.
type tally struct {
	count int
	err   error
}

func (c *tally) Complete(err error) { c.count, c.err = c.count+1, errors.Join(c.err, err) }

func expose(t *testing.T, p *transporttest.Process, memory []byte) transport.Remote {
	region, err := rcOf(p).Expose(memory, transport.ReadWrite)
	require.NoError(t, err)
	return region.Remote()
}

func await(t *testing.T, w *transporttest.World, done *tally, count int) {
	t.Helper()
	w.Until("the operations have completed", func() bool { return done.count == count })
	require.NoError(t, done.err)
}

// TestRandomTraffic mixes messages, writes, sleep and disconnection among all pairs.
func TestRandomTraffic(t *testing.T) {
	const processes, span = 4, 20_000
	for name, sizes := range map[string]sizes{"roomy": sizesFor(processes), "cramped": cramped} {
		t.Run(name, func(t *testing.T) {
			w, random := transporttest.NewWorld(t, processes, openerWith(t, sizes)), rand.New(rand.NewPCG(1, 2))
			source, done, started := bytes.Repeat([]byte("weft"), span/4), new(tally), 0
			var targets [][]byte
			for range 300 {
				p, peer := w.Processes[random.IntN(processes)], random.IntN(processes)
				switch random.IntN(10) {
				case 0:
					rcOf(p).Disconnect(peer)
				case 1:
					target := make([]byte, 1+random.IntN(span))
					rcOf(p).Write(peer, source[:len(target)], expose(t, w.Processes[peer], target), done)
					targets, started = append(targets, target), started+1
				case 2:
					p.Post(peer, random.IntN(span))
				case 3:
					w.Sleepy = !w.Sleepy
					w.Deliver()
				default:
					for range random.IntN(2 * laneStreak) {
						p.Post(peer, random.IntN(slotSize))
					}
				}
				p.Step()
			}
			w.Deliver()
			await(t, w, done, started)
			for _, target := range targets {
				require.Equal(t, source[:len(target)], target)
			}

			for _, p := range w.Processes {
				for _, peer := range rcOf(p).heldPeers() {
					rcOf(p).Disconnect(peer)
				}
			}
			for _, p := range w.Processes {
				r := rcOf(p)
				w.Until("all have disconnected", func() bool { return len(r.heldPeers()) == 0 })
				require.Empty(t, p.Recorder.Losses)
				require.Equal(t, []int{0, 0, 0, sizes.sendBuffers}, []int{r.outstanding, r.fragments, r.unsignalled, len(r.free)})
			}
		})
	}
}

func TestSmallOperationsCostOneRequest(t *testing.T) {
	w := transporttest.NewWorld(t, 2, opener(t))
	p, r := w.Processes[0], rcOf(w.Processes[0])
	remote := expose(t, w.Processes[1], make([]byte, fragmentPayload))
	w.Connect(0, 1)
	done, old := new(tally), new(uint64)
	short, long := make([]byte, 8), make([]byte, fragmentPayload)
	for name, start := range map[string]func(){
		"inline write": func() { r.Write(1, short, remote, done) },
		"write":        func() { r.Write(1, long, remote, done) },
		"read":         func() { r.Read(1, long, remote, done) },
		"atomic":       func() { r.FetchAdd(1, old, remote, 1, done) },
	} {
		registered := r.Stats().RegisteredBytes
		require.Zero(t, testing.AllocsPerRun(20, func() {
			before, completed := r.Stats().WorkRequests, done.count
			start()
			if r.Flush(); r.Stats().WorkRequests != before+1 {
				t.Errorf("%s took %d requests", name, r.Stats().WorkRequests-before)
			}
			for done.count == completed {
				r.Poll()
			}
		}), name)
		require.Equal(t, registered, r.Stats().RegisteredBytes, name)
	}
	require.NoError(t, done.err)

	w.Until("quiet", func() bool { return r.Quiet(1) })
	before := r.Stats()
	p.Post(1, 0, 8, 100, 1000)
	p.Flush()
	require.Equal(t, []uint64{before.WorkRequests + 4, before.Doorbells + 1}, []uint64{r.Stats().WorkRequests, r.Stats().Doorbells})
}

func TestMessagesPassQueuedOperations(t *testing.T) {
	const count = 500
	w := transporttest.NewWorld(t, 2, opener(t))
	remote, data, done := expose(t, w.Processes[1], make([]byte, 1000)), make([]byte, 1000), new(tally)
	w.Connect(0, 1)
	for range count {
		rcOf(w.Processes[0]).Write(1, data, remote, done)
	}
	w.Processes[0].Post(1, len(data))
	require.Zero(t, w.Processes[0].Backlog(1))
	await(t, w, done, count)
	w.Deliver()
}

// A read stands for the repeat of an earlier one, which the network has delayed.
func TestLateReadKeepsTheConnection(t *testing.T) {
	w := transporttest.NewWorld(t, 2, opener(t))
	w.Sleepy = true
	w.Connect(0, 1)
	owner, done := rcOf(w.Processes[1]), new(tally)
	owner.memory.lingers = true
	idle := owner.Stats().RegisteredBytes
	region, err := owner.Expose(make([]byte, 100), transport.ReadOnly)
	require.NoError(t, err)
	remote := region.Remote()
	region.Release()
	rcOf(w.Processes[0]).Read(1, make([]byte, 100), remote, done)
	await(t, w, done, 1)
	require.NoError(t, done.err)
	w.Until("the region is gone", func() bool { return owner.Stats().RegisteredBytes == idle })
}

func TestQuietMeansDelivered(t *testing.T) {
	w := transporttest.NewWorld(t, 2, opener(t))
	sender, receiver := rcOf(w.Processes[0]), w.Processes[1]
	require.False(t, sender.Connected(1))
	sender.Connect(1)
	w.Until("connected", func() bool { return sender.Connected(1) && rcOf(receiver).Connected(0) })

	receiver.Paused = true
	w.Processes[0].Post(1, 8)
	w.Until("drained", sender.Drained)
	require.False(t, sender.Quiet(1))
	receiver.Paused = false
	w.Until("quiet", func() bool { return sender.Quiet(1) })
	require.Equal(t, 1, receiver.Received(0))
}

func TestDisconnectedPeerIsNotWatched(t *testing.T) {
	w := transporttest.NewWorld(t, 2, opener(t))
	w.Sleepy = true
	r := rcOf(w.Processes[0])
	idle := r.Stats().RegisteredBytes
	w.Connect(0, 1)
	rcOf(w.Processes[1]).Disconnect(0)
	w.Until("disconnected", func() bool { return r.Stats().Connections+w.Processes[1].Stats().Connections == 0 })
	require.Equal(t, idle, r.Stats().RegisteredBytes)
	r.Poll()
	within, ready := r.Arm()
	require.False(t, ready)
	require.Zero(t, within)
}

// A fragment that is on its way to the lane when the receiver goes to sleep must not be slept through.
func TestLaneClosesBeforeSleep(t *testing.T) {
	w := transporttest.NewWorld(t, 2, opener(t))
	sender, receiver := w.Processes[0], w.Processes[1]
	w.Connect(0, 1)
	theirs, ours := rcOf(sender).peers[1].connection, rcOf(receiver).peers[0].connection
	for sent := 0; !theirs.block.begin(theirs.sent); sent++ {
		require.Less(t, sent, 100*laneStreak, "the lane never opened")
		sender.Post(1, 8)
		w.Deliver()
	}

	sender.Post(1, 8) // and no Flush
	require.Equal(t, verbs.Write, rcOf(sender).batch[len(rcOf(sender).batch)-1].Op)
	sender.Paused, w.Sleepy = true, true
	w.Until("the receiver knows that a fragment is due", func() bool { return ours.state == laneEmptying })
	sender.Paused = false
	w.Deliver()
	w.Until("the lane is closed", func() bool { return ours.state == laneClosed })

	sender.Post(1, 8)
	require.Equal(t, verbs.Send, rcOf(sender).batch[len(rcOf(sender).batch)-1].Op)
	w.Deliver()
}

func TestRegistrationCache(t *testing.T) {
	const size = 300 << 10
	w := transporttest.NewWorld(t, 2, openerWith(t, cramped))
	r, done := rcOf(w.Processes[0]), new(tally)
	remote := expose(t, w.Processes[1], make([]byte, 2<<20))
	write := func(data []byte) {
		r.Write(1, data, remote, done)
		await(t, w, done, done.count+1)
	}
	data := make([]byte, size)
	write(data)
	first := r.memory.cache[0]
	write(data[1000:])
	require.Equal(t, []*registration{first}, r.memory.cache)

	for range 4 {
		write(make([]byte, size))
	}
	write(make([]byte, cramped.cacheBytes+1))
	require.EqualValues(t, cramped.cacheBytes/size*size, r.memory.bytes)
	require.NotContains(t, r.memory.cache, first)

	for range cacheAge + 1 {
		r.memory.age()
	}
	require.Zero(t, r.memory.bytes)

	// Older kernels cannot register this at all, and then it is copied.
	mapped, err := unix.Mmap(-1, 0, size, unix.PROT_READ, unix.MAP_ANON|unix.MAP_SHARED)
	require.NoError(t, err)
	write(mapped)
	require.Zero(t, r.memory.bytes)
	require.NoError(t, unix.Munmap(mapped))
}

// A peer that computes with its receive queue empty acknowledges nothing, not even probes.
func TestStalledPeerIsNotLost(t *testing.T) {
	t.Parallel()
	few := sizesFor(2)
	few.receives = 8
	w := transporttest.NewWorld(t, 2, openerWith(t, few))
	w.Connect(0, 1)
	w.Sleepy, w.Processes[1].Paused = true, true
	w.Flood(0, 1, 1000)
	w.For((leastTries + 2) * probeInterval)
	require.False(t, w.Processes[0].Drained())
	w.Processes[1].Paused = false
	w.Deliver()
}

func TestDroppedPeerFindsOut(t *testing.T) {
	t.Parallel()
	w := transporttest.NewWorld(t, 2, opener(t))
	w.Sleepy = true
	w.Connect(0, 1)
	w.Processes[1].Drop(0)
	require.Error(t, w.AwaitLoss(0, 1))
}

func TestLastAcknowledgementLost(t *testing.T) {
	t.Parallel()
	w := transporttest.NewWorld(t, 2, opener(t))
	w.Connect(0, 1)
	a, b := rcOf(w.Processes[0]), rcOf(w.Processes[1])
	w.Until("quiet", func() bool { return a.Quiet(1) && b.Quiet(0) })

	// The second closes as if it had heard the first's goodbye, which then goes unanswered.
	w.Processes[0].Paused = true
	b.Disconnect(0)
	w.Until("its goodbye is delivered", func() bool { return b.peers[0].connection.goodbyeDelivered })
	b.finishClosing(b.peers[0])
	w.Processes[0].Paused, w.Sleepy = false, true
	w.Until("the first has closed too", func() bool { return len(a.heldPeers()) == 0 })
	w.Connect(0, 1)
}

const victimVariable = "RC_TEST_VICTIM_CARD"

// TestKilledProcess runs itself as the victim, which greets us and then never polls again.
func TestKilledProcess(t *testing.T) {
	t.Parallel()
	theirs, victim := os.LookupEnv(victimVariable)
	job := transport.Job{Size: 2, Card: func(int) ([]byte, error) { return hex.DecodeString(theirs) }}
	if victim {
		job.Self = 1
	}
	sink := transporttest.NewRecorder(t)
	r, card, err := Open(job, sink, openPort(t))
	require.NoError(t, err)
	defer r.Close()
	until := func(done func() bool) {
		for start := time.Now(); !done(); time.Sleep(time.Millisecond) {
			require.Less(t, time.Since(start), transporttest.Timeout)
			r.Poll()
		}
	}
	if victim {
		until(func() bool { _, done := r.Send(0, &transport.Header{A: 7}, nil, 0); return done })
		r.Flush()
		time.Sleep(transporttest.Timeout)
		return
	}

	child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^TestKilledProcess$")
	child.Env = append(os.Environ(), victimVariable+"="+hex.EncodeToString(card))
	require.NoError(t, child.Start())
	until(func() bool { return len(sink.Messages[1]) == 1 })
	require.NoError(t, child.Process.Kill())
	require.Error(t, child.Wait())
	until(func() bool { return sink.Losses[1] != nil })
	require.ErrorContains(t, sink.Losses[1], "no answer from the peer")
}

// heldPeers lists, in order, those that hold a queue pair: connecting, connected or disconnecting.
func (t *Transport) heldPeers() []int {
	ids := make([]int, 0, len(t.connections))
	for _, c := range t.connections {
		ids = append(ids, c.peer.id)
	}
	slices.Sort(ids)
	return ids
}
