//go:build !rdma

package hybrid

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/weft-hpc/weft/internal/transport"
)

var oneLink = policy{links: 1, strays: 1, busy: 10, idle: time.Second}

func TestOnlyBusyPeersArePromoted(t *testing.T) {
	m := newModel(t, 2, oneLink, 1)
	p := m.processes[0]
	for range 20 { // plenty of messages, but slowly
		m.talk(0, 1, 3)
		m.now += oneLink.idle
	}
	require.False(t, p.Direct(1))
	require.Empty(t, m.rc.connected)

	m.talk(0, 1, oneLink.busy)
	require.True(t, p.Direct(1))
	overUD := m.ud.messages
	m.talk(0, 1, 50)
	m.talk(1, 0, 50)
	require.Equal(t, overUD, m.ud.messages)
}

func TestOneLongMessageIsBusyEnough(t *testing.T) {
	m := newModel(t, 2, oneLink, 1)
	m.processes[0].post(1, 1, oneLink.busy*bytesPerHeat)
	m.settle()
	require.True(t, m.processes[0].Direct(1))
}

func TestMessagesFlowWhileConnecting(t *testing.T) {
	m := newModel(t, 2, oneLink, 1)
	m.rc.speed = 0
	m.processes[0].post(1, 100, 8)
	for range 100 {
		m.processes[0].step()
		m.processes[1].step()
	}
	require.EqualValues(t, 100, m.processes[1].received[0])
	require.Equal(t, connecting, m.processes[0].links[1].stage)
}

func TestOnlyAnIdleLinkGivesWay(t *testing.T) {
	for name, route := range map[string][2]int{"at the sender": {0, 2}, "at the receiver": {2, 0}} {
		t.Run(name, func(t *testing.T) {
			m := newModel(t, 3, oneLink, 1)
			p := m.processes[0]
			m.talk(0, 1, 20)
			for range 5 {
				m.now += oneLink.idle
				m.talk(1, 0, 1)
				m.talk(route[0], route[1], 40)
				require.True(t, p.Direct(1))
			}
			m.now += oneLink.idle
			m.talk(route[0], route[1], 100)
			require.True(t, p.Direct(2))
			require.False(t, p.Direct(1))
			require.Equal(t, map[[2]int]bool{{0, 2}: true}, m.rc.connected)
			m.talk(0, 1, 3)
		})
	}
}

type counter int

func (c *counter) Complete(error) { *c++ }

func TestStrayConnectionsAreClosed(t *testing.T) {
	m := newModel(t, 5, oneLink, 1)
	var completed counter
	for peer := 1; peer < 5; peer++ {
		m.processes[0].Write(peer, []byte{1}, transport.Remote{}, &completed)
	}
	m.settle()
	require.EqualValues(t, 4, completed)
	require.Len(t, m.rc.connected, oneLink.strays)
	m.now += oneLink.idle
	m.settle()
	require.Empty(t, m.rc.connected)
}

func TestOperationsEarnALink(t *testing.T) {
	m := newModel(t, 2, oneLink, 1)
	for range oneLink.busy {
		m.processes[0].Write(1, []byte{1}, transport.Remote{}, new(counter))
	}
	m.settle()
	m.now += 2 * oneLink.idle
	m.settle()
	require.True(t, m.processes[0].Direct(1))
	require.Len(t, m.rc.connected, 1)
}

func TestLossFollowsTheLastMessagesAndFreesTheLink(t *testing.T) {
	m := newModel(t, 3, oneLink, 1)
	p := m.processes[0]
	m.talk(1, 0, 20)
	m.processes[1].post(0, 3, 8)
	m.processes[1].step()
	m.ud.ends[0].losing, m.rc.ends[0].losing = []int{1}, []int{1}
	p.step()
	require.EqualValues(t, 23, p.received[1])
	require.Equal(t, []int{1}, p.lost)
	require.True(t, m.ud.ends[0].dropped[1] && m.rc.ends[0].dropped[1])
	_, done := p.Send(1, &transport.Header{}, nil, 0)
	require.True(t, done)

	m.processes[1].Drop(0)
	m.talk(0, 2, 20)
	require.True(t, p.Direct(2))
}

func TestOrderSurvivesConstantSwitching(t *testing.T) {
	var overRC, overUD int
	rapid.Check(t, func(t *rapid.T) {
		size := rapid.IntRange(2, 5).Draw(t, "size")
		m := newModel(t, size, policy{
			links: rapid.IntRange(0, 2).Draw(t, "links"), busy: rapid.IntRange(1, 5).Draw(t, "busy"), idle: time.Second,
		}, rapid.Uint64().Draw(t, "seed"))
		m.ud.speed, m.rc.speed = rapid.Float64Range(0.1, 1).Draw(t, "ud"), rapid.Float64Range(0.1, 1).Draw(t, "rc")
		random := m.ud.random
		for range 1000 {
			p := m.processes[random.IntN(size)]
			switch peer := (p.self + 1 + random.IntN(size-1)) % size; random.IntN(20) {
			case 0, 1:
				p.post(peer, 1+random.IntN(4), random.IntN(1<<random.IntN(11)))
			case 2:
				m.now += time.Second
			case 3:
				p.Write(peer, []byte{1}, transport.Remote{}, new(counter))
			}
			p.step()
		}
		m.settle()
		overRC, overUD = overRC+m.rc.messages, overUD+m.ud.messages
	})
	require.Greater(t, overRC, overUD/20, "links were hardly used")
}
