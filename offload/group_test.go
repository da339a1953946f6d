package offload

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-hpc/weft/offload/internal/card"
	"github.com/weft-hpc/weft/verbs"
)

// exchanges connects size members through channels.
func exchanges(size int) func(rank int) Exchange {
	pipes := make([]chan []byte, size*size)
	for i := range pipes {
		pipes[i] = make(chan []byte, 2)
	}
	return func(rank int) Exchange {
		return func(ctx context.Context, messages map[int][]byte) (map[int][]byte, error) {
			replies := map[int][]byte{}
			for peer, message := range messages {
				pipes[rank*size+peer] <- message
			}
			for peer := range messages {
				select {
				case replies[peer] = <-pipes[peer*size+rank]:
				case <-ctx.Done():
					return nil, ctx.Err()
				}
			}
			return replies, nil
		}
	}
}

// team is the members of a group, each on a device of its own.
type team []*Group

func newTeam(t testing.TB, size int, config GroupConfig) team {
	exchange, members := exchanges(size), make(team, size)
	for rank := range members {
		config.Rank, config.Size, config.Exchange = rank, size, exchange(rank)
		var err error
		members[rank], err = open(t).NewGroup(config)
		require.NoError(t, err)
	}
	t.Cleanup(func() {
		for _, g := range members {
			g.Close()
		}
		for _, g := range members {
			require.Error(t, g.Stopped())
			require.Empty(t, g.device.queues)
			require.Empty(t, g.device.regions)
		}
	})
	return members
}

func (m team) each(f func(rank int, g *Group)) {
	var all sync.WaitGroup
	for rank, g := range m {
		all.Go(func() { f(rank, g) })
	}
	all.Wait()
}

func start(g *Group, c Collective) <-chan error {
	result := make(chan error, 1)
	if err := g.Start(c, func(err error) { result <- err }); err != nil {
		result <- err
	}
	return result
}

// trial is a collective, whose Buffer holds the right result.
type trial Collective

func noise(seed uint64, length int) []byte {
	data := make([]byte, length)
	_, _ = rand.NewChaCha8([32]byte{byte(seed), byte(seed >> 8), byte(length)}).Read(data)
	return data
}

func bcast(root, length int) trial {
	return trial{Kind: Bcast, Root: root, Buffer: noise(uint64(root), length)}
}

func allgather(blocks ...int) trial {
	total := 0
	for _, length := range blocks {
		total += length
	}
	return trial{Kind: Allgather, Blocks: blocks, Buffer: noise(uint64(blocks[0]), total)}
}

// at returns rank's part: with only its own data in the buffer.
func (c trial) at(rank int) Collective {
	part := Collective(c)
	part.Buffer = make([]byte, len(c.Buffer))
	if c.Kind == Bcast && rank == c.Root {
		copy(part.Buffer, c.Buffer)
	} else if c.Kind == Allgather {
		own := between(blockStarts(c.Blocks, len(c.Blocks), len(c.Buffer)), rank, rank+1)
		copy(own.of(part.Buffer), own.of(c.Buffer))
	}
	return part
}

// run has every member start all the trials, dawdling at random over the first, and then checks them.
func (m team) run(t *testing.T, trials ...trial) {
	m.each(func(rank int, g *Group) {
		random := rand.New(rand.NewPCG(uint64(rank), uint64(len(trials))))
		parts, results := make([]Collective, len(trials)), make([]<-chan error, len(trials))
		for i, c := range trials {
			if i < 100 && random.IntN(16) == 0 {
				time.Sleep(3 * time.Millisecond)
			}
			parts[i] = c.at(rank)
			results[i] = start(g, parts[i])
		}
		for i, c := range trials {
			assert.NoError(t, <-results[i])
			assert.True(t, slices.Equal(c.Buffer, parts[i].Buffer), "member %d, turn %d: %v of %d bytes", rank, i, c.Kind, len(c.Buffer))
		}
	})
}

func TestCollectives(t *testing.T) {
	for _, size := range []int{1, 2, 3, 5, 8}[:steps(5, 4)] {
		t.Run(fmt.Sprint(size), func(t *testing.T) {
			trials := []trial{{Kind: Barrier}, {Kind: Pass}, bcast(size-1, 2*messageBytes+1)}
			for i, length := range []int{0, 1, slotBytes, slotBytes + 1, stagingBytes, stagingBytes + 1, 40000} {
				trials = append(trials, bcast(i%size, length), allgather(slices.Repeat([]int{length}, size)...))
			}
			newTeam(t, size, GroupConfig{}).run(t, trials...)
		})
	}
}

func randomTrial(random *rand.Rand, size int) trial {
	length := func() int { return random.IntN([]int{2, 100, 2 * slotBytes, 50000}[random.IntN(4)]) }
	switch random.IntN(5) {
	case 0:
		return trial{Kind: Barrier}
	case 1, 2:
		return bcast(random.IntN(size), length()*(1+7*random.IntN(2)))
	}
	blocks := make([]int, size)
	for i := range blocks {
		blocks[i] = length()
	}
	return allgather(blocks...)
}

// Queues far shorter than the lists delay them and no more, with many more turns than credits in flight.
func TestShortQueuesNeverDeadlock(t *testing.T) {
	for seed := range uint64(steps(9, 3)) {
		random := rand.New(rand.NewPCG(seed, 1))
		size, config := 2+random.IntN(steps(6, 3)), GroupConfig{Depth: 1 << (seed % 3)}
		if seed%2 == 0 {
			config.Algorithms = map[string]string{"bcast": "chain", "allgather": "ring"}
		}
		t.Run(fmt.Sprintf("%d members, depth %d", size, config.Depth), func(t *testing.T) {
			trials := make([]trial, steps(60, 30))
			for i := range trials {
				trials[i] = randomTrial(random, size)
			}
			newTeam(t, size, config).run(t, trials...)
		})
	}
}

func TestCreditsComeBack(t *testing.T) {
	newTeam(t, 3, GroupConfig{}).run(t, slices.Repeat([]trial{bcast(0, 8), bcast(0, 9)}, 3*slotCount)...)
}

// The inner members' hosts are stopped dead: their groups can neither post nor poll.
func TestLeafNeedsNoInnerHost(t *testing.T) {
	m := newTeam(t, 4, GroupConfig{Algorithms: map[string]string{"bcast": "chain"}})
	m.run(t, trial{Kind: Barrier})
	for _, c := range []trial{bcast(0, 64), bcast(0, messageBytes), {Kind: Barrier}, allgather(5, 6, 7, 8)} {
		var inner []<-chan error
		for _, rank := range []int{1, 2} {
			inner = append(inner, start(m[rank], c.at(rank)))
			m[rank].mu.Lock()
			m[rank].device.mu.Lock()
		}
		root, leaf := start(m[0], c.at(0)), c.at(3)
		assert.NoError(t, m[3].Run(leaf))
		assert.NoError(t, <-root)
		assert.True(t, slices.Equal(c.Buffer, leaf.Buffer))
		for i, result := range inner {
			m[i+1].device.mu.Unlock()
			m[i+1].mu.Unlock()
			require.NoError(t, <-result)
		}
	}
}

func TestBarrierWaitsForEveryone(t *testing.T) {
	m := newTeam(t, 5, GroupConfig{})
	m.run(t, trial{Kind: Barrier})
	for late := range m {
		var results []<-chan error
		for rank, g := range m {
			if rank != late {
				results = append(results, start(g, Collective{Kind: Barrier}))
			}
		}
		time.Sleep(selfTestHold)
		for _, result := range results {
			require.Empty(t, result)
		}
		for _, result := range append(results, start(m[late], Collective{Kind: Barrier})) {
			require.NoError(t, <-result)
		}
	}
}

// The turns before and after a mismatch are in flight with it, and must come through unharmed.
func TestMismatchFailsOnlyItsTurn(t *testing.T) {
	m := newTeam(t, steps(4, 3), GroupConfig{})
	const large = 3 * stagingBytes
	for name, c := range map[string]struct {
		usual, odd trial
		theirs     Kind
	}{
		"shorter":         {bcast(0, 100), bcast(0, 50), Bcast},
		"shorter, large":  {bcast(0, large), bcast(0, large-1), Bcast},
		"other protocol":  {bcast(0, 100), bcast(0, large), Bcast},
		"other root":      {bcast(0, large), bcast(1, large), Bcast},
		"other label":     {trial{Kind: Barrier}, trial{Kind: Barrier, Label: 1}, Barrier},
		"other kind":      {allgather(slices.Repeat([]int{9}, len(m))...), bcast(1, 9), Bcast},
		"runs elsewhere":  {bcast(0, 100), trial{Kind: Pass}, Pass},
		"refused":         {bcast(0, large), trial{Kind: Refuse}, Refuse},
		"a bad root":      {bcast(0, 100), bcast(9, 100), Refuse},
		"an unknown kind": {trial{Kind: Barrier}, trial{}, Refuse},
	} {
		m.each(func(rank int, g *Group) {
			turns := []trial{bcast(0, large), bcast(2, 7), c.usual, bcast(0, 70), bcast(1, large)}
			if rank == 1 {
				turns[2] = c.odd
			}
			var parts []Collective
			var results []<-chan error
			for i, turn := range turns {
				parts = append(parts, turn.at(rank))
				results = append(results, start(g, parts[i]))
			}
			for i, turn := range turns {
				err := <-results[i]
				mismatch, _ := errors.AsType[*MismatchError](err)
				switch {
				case i != 2:
					assert.NoError(t, err, name)
					assert.True(t, slices.Equal(turn.Buffer, parts[i].Buffer), name)
				case rank != 1:
					assert.Equal(t, &MismatchError{Member: 1, Theirs: c.theirs, Ours: c.usual.Kind}, mismatch, name)
				default:
					assert.True(t, mismatch != nil || errors.Is(err, ErrInvalid), name)
				}
			}
		})
	}
}

func TestAbortReleasesTheBuffers(t *testing.T) {
	m := newTeam(t, 2, GroupConfig{})
	m.run(t, trial{Kind: Barrier})
	c, cause := bcast(0, 3*stagingBytes), errors.New("given up")
	part := c.at(1)
	result := start(m[1], part)
	m[1].Abort(cause)
	require.Equal(t, cause, <-result)
	require.Equal(t, cause, m[1].Run(part))

	require.ErrorIs(t, m[0].Run(c.at(0)), verbs.RetriesExceeded)
	require.Equal(t, make([]byte, len(c.Buffer)), part.Buffer)
}

func TestAbortWhileConnecting(t *testing.T) {
	d := open(t)
	g, err := d.NewGroup(GroupConfig{Size: 2, Exchange: exchanges(2)(0)})
	require.NoError(t, err)
	result := start(g, Collective{Kind: Barrier})
	g.Abort(nil)
	require.ErrorIs(t, <-result, ErrClosed)
	require.Error(t, g.Connected())
	require.Empty(t, d.queues)
}

func TestAMemberWithoutQueuesHoldsUpNobody(t *testing.T) {
	exchange, members := exchanges(3), make(team, 3)
	for rank := range members {
		d := open(t)
		if rank == 1 {
			d.card = queueless{d.card}
		}
		var err error
		members[rank], err = d.NewGroup(GroupConfig{Rank: rank, Size: 3, Exchange: exchange(rank)})
		require.NoError(t, err)
	}
	for rank, want := range []error{ErrNeighbour, syscall.ENOMEM, ErrNeighbour} {
		require.ErrorIs(t, members[rank].Connected(), want)
		require.ErrorIs(t, members[rank].Stopped(), want)
	}
}

type queueless struct{ card.Card }

func (queueless) NewQueue(card.Config) (card.Queue, error) { return nil, syscall.ENOMEM }

// choosy cannot register large buffers.
type choosy struct{ card.Card }

func (c choosy) Register(data []byte, writable bool) (card.Region, error) {
	if len(data) >= messageBytes {
		return nil, syscall.ENOMEM
	}
	return c.Card.Register(data, writable)
}

func TestAnUnregistrableBufferRefusesItsTurn(t *testing.T) {
	m := newTeam(t, 2, GroupConfig{})
	m.run(t, trial{Kind: Barrier})
	m[1].device.card = choosy{m[1].device.card}
	c := bcast(0, messageBytes)
	root := start(m[0], c.at(0))
	err := m[1].Run(c.at(1))
	require.ErrorAs(t, err, new(*RefusalError))
	require.ErrorIs(t, err, syscall.ENOMEM)
	require.EqualError(t, <-root, "offload: member 1 refused the collective")
	m.run(t, bcast(0, messageBytes-1))
}

func TestCloseFinishesStartedTurnsAndFailsLaterOnes(t *testing.T) {
	m := newTeam(t, 3, GroupConfig{})
	c := bcast(0, 100)
	first := start(m[0], c.at(0))
	m[0].Close()
	require.ErrorIs(t, m[0].Run(c.at(0)), ErrClosed)
	m[1:].each(func(i int, g *Group) {
		assert.NoError(t, g.Run(c.at(i+1)))
		assert.Equal(t, &MismatchError{Member: 0, Theirs: Leave, Ours: Bcast}, g.Run(c.at(i+1)))
	})
	require.NoError(t, <-first)
}

func TestClosingTheDeviceStopsItsGroups(t *testing.T) {
	g := newTeam(t, 1, GroupConfig{})[0]
	require.NoError(t, g.Run(Collective{Kind: Barrier}))
	require.NoError(t, g.device.Close())
	require.ErrorIs(t, g.Stopped(), ErrClosed)
	require.ErrorIs(t, g.Run(Collective{Kind: Barrier}), ErrClosed)
}

func TestBadGroupsAndBlocks(t *testing.T) {
	d, exchange := open(t), exchanges(1)(0)
	for _, config := range []GroupConfig{
		{Exchange: exchange},
		{Size: 1, Rank: 1, Exchange: exchange},
		{Size: 1},
		{Size: 1, Depth: MaxDepth, Exchange: exchange},
		{Size: 1, Algorithms: map[string]string{"bcast": "pigeon"}, Exchange: exchange},
	} {
		_, err := d.NewGroup(config)
		require.ErrorIs(t, err, ErrInvalid)
	}
	for _, blocks := range [][]int{nil, {}, {3}, {1, 1}, {4, -1}, {1, 1, 1}} {
		c := Collective{Kind: Allgather, Buffer: make([]byte, 3), Blocks: blocks}
		require.ErrorIs(t, c.normalize(2), ErrInvalid, blocks)
	}
}
