package network

import (
	"bytes"
	"errors"
	"log"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft-hpc/weft/internal/config"
	"github.com/weft-hpc/weft/internal/fabric"
	"github.com/weft-hpc/weft/internal/transport"
	"github.com/weft-hpc/weft/internal/transport/transporttest"
)

var (
	bare       = Offering{fault: fabric.ErrNoDevice}
	broken     = Offering{fault: errors.New("the port is down")}
	infiniBand = Offering{port: &fabric.Port{Reach: fabric.ReachInfiniBand}}
	roce4      = Offering{port: &fabric.Port{Reach: fabric.ReachIPv4}}
	roce6      = Offering{port: &fabric.Port{Reach: fabric.ReachIPv6}}
	roceV1     = Offering{port: &fabric.Port{Reach: fabric.ReachRoCEv1}}
)

func settings(name config.Network) config.Settings {
	s := config.Default()
	s.Network = name
	return s
}

func TestAutoAgrees(t *testing.T) {
	for _, c := range []struct {
		first, second Offering
		size          int
		want          config.Network
		warning       string
	}{
		{bare, bare, 2, config.NetworkTCP, ""},
		{infiniBand, infiniBand, LargestRCJob, config.NetworkRC, ""},
		{roceV1, roceV1, 2, config.NetworkRC, ""},
		{roce4, roce4, LargestRCJob + 1, config.NetworkHybrid, ""},
		{infiniBand, roce4, 2, config.NetworkTCP, "not all of one kind"},
		{roce6, roce4, 2, config.NetworkTCP, "not all of one kind"},
		{roce4, bare, 2, config.NetworkTCP, "only some"},
		{bare, roce4, 2, config.NetworkTCP, "only some"},
		{broken, roce4, 2, config.NetworkTCP, "the port is down"},
		{roce4, broken, 2, config.NetworkTCP, "another host"},
		{bare, broken, 2, config.NetworkTCP, "another host"},
	} {
		c.first.settings, c.second.settings = settings(config.NetworkAuto), settings(config.NetworkAuto)
		common := c.first.Bits() & c.second.Bits()
		first, warning, err := c.first.Decide(common, c.size)
		require.NoError(t, err)
		second, _, err := c.second.Decide(common, c.size)
		require.NoError(t, err)
		require.Equal(t, []config.Network{c.want, c.want}, []config.Network{first, second})
		if c.warning == "" {
			require.NoError(t, warning)
		} else {
			require.ErrorContains(t, warning, c.warning)
		}
	}
}

func TestNamedNetworkNeverFallsBack(t *testing.T) {
	decide := func(o, other Offering) error {
		o.settings = settings(config.NetworkUD)
		name, _, err := o.Decide(o.Bits()&other.Bits(), 2)
		if err == nil {
			require.Equal(t, config.NetworkUD, name)
		}
		return err
	}
	require.NoError(t, decide(roce4, roce4))
	require.ErrorIs(t, decide(bare, roce4), fabric.ErrNoDevice)
	require.ErrorContains(t, decide(broken, roce4), "WEFT_NETWORK=ud cannot start: the port is down")
	require.NoError(t, decide(roce4, broken), "the other process reports its own fault")
	require.ErrorContains(t, decide(roce4, infiniBand), "not all of one kind")
}

// connect starts a job of three on one machine, has it talk, and returns a Network and the log.
func connect(t *testing.T, offer func() *Offering) (n Network, logged string) {
	var output bytes.Buffer
	defer log.SetOutput(log.Writer())
	log.SetOutput(&output)
	w := transporttest.NewWorld(t, 3, func(job transport.Job, sink transport.Sink) (_ transport.Transport, card []byte, err error) {
		o := offer()
		n, card, err = o.Open(job, Hints{Common: o.Bits(), OneMachine: true}, sink)
		return n, card, err
	})
	w.Connect(0, 1)
	w.Connect(2, 0)
	return n, output.String()
}

func TestTCP(t *testing.T) {
	n, logged := connect(t, func() *Offering { return Offer(settings(config.NetworkTCP)) })
	require.Equal(t, Network{Transport: n.Transport}, n)
	require.Equal(t, "tcp", n.Traits().Name)
	require.Empty(t, logged)
}

func TestFallingBackWarnsOnce(t *testing.T) {
	n, logged := connect(t, func() *Offering { return &Offering{settings: settings(config.NetworkAuto), fault: broken.fault} })
	require.Equal(t, "tcp", n.Traits().Name)
	require.Equal(t, 1, strings.Count(logged, "\n"), logged)
	require.Contains(t, logged, "the port is down")
}
