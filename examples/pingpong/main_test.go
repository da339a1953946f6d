//go:build rdma

package main

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"os/exec"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weft-hpc/weft/verbs"
)

// TestWithRDMACore plays both parts against rdma-core's own programs.
func TestWithRDMACore(t *testing.T) {
	for program, o := range map[string]options{
		"ibv_rc_pingpong": {size: 4096},
		"ibv_ud_pingpong": {size: 1024, datagrams: true},
	} {
		o.port, o.gid, o.count, o.mtu = 1, -1, 100, 1024
		t.Run(program+"/server", func(t *testing.T) {
			listener := listen(t)
			require.NoError(t, listener.Close()) // it only found a free port
			finish := start(t, program, o, listener)
			var socket net.Conn
			require.Eventually(t, func() bool {
				socket, _ = net.Dial("tcp", listener.Addr().String())
				return socket != nil
			}, time.Minute, 20*time.Millisecond)
			last, _, err := run(t.Context(), o, socket, true)
			require.NoError(t, err)
			require.Equal(t, []byte{99, 100, 101}, last[:3])
			finish()
		})
		t.Run(program+"/client", func(t *testing.T) {
			listener := listen(t)
			defer listener.Close()
			finish := start(t, program, o, listener, "127.0.0.1")
			socket, err := listener.Accept()
			require.NoError(t, err)
			last, _, err := run(t.Context(), o, socket, false)
			require.NoError(t, err)
			require.Equal(t, bytes.Repeat([]byte{0x7b}, o.size), last) // what they fill their buffer with
			finish()
		})
	}
}

func listen(t *testing.T) *net.TCPListener {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	require.NoError(t, err)
	require.NoError(t, listener.SetDeadline(time.Now().Add(time.Minute)))
	return listener
}

// start runs program with the GID that we would choose, and returns a check that it ends well.
func start(t *testing.T, program string, o options, listener *net.TCPListener, server ...string) (finish func()) {
	device, err := verbs.Open("")
	require.NoError(t, err)
	defer device.Close()
	p := player{options: o}
	require.NoError(t, p.locate(device))

	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	t.Cleanup(cancel)
	command := exec.CommandContext(ctx, program, append([]string{
		"--events", "-d", device.Device().Name, "-g", strconv.Itoa(p.gid), "-s", strconv.Itoa(o.size),
		"-n", strconv.Itoa(o.count), "-p", strconv.Itoa(listener.Addr().(*net.TCPAddr).Port),
	}, server...)...)
	var output bytes.Buffer
	command.Stdout, command.Stderr = &output, &output
	require.NoError(t, command.Start())
	return func() {
		require.NoError(t, command.Wait(), &output)
		require.Contains(t, output.String(), fmt.Sprintf("%d iters in", o.count))
	}
}
