// Pingpong bounces a message between two processes with package verbs alone. Either of them may be
// rdma-core's ibv_rc_pingpong or ibv_ud_pingpong instead, given the same size and count:
//
//	server$ ibv_rc_pingpong -g 1
//	client$ pingpong server
//
//	server$ pingpong -ud
//	client$ ibv_ud_pingpong -g 1 -s 1024 server
//
// The server echoes each message, and the client checks the echo.
package main

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"net"
	"time"

	"github.com/weft-hpc/weft/verbs"
)

type options struct {
	device           string
	port, gid        int
	datagrams        bool
	size, count, mtu int
}

func main() {
	var o options
	flag.StringVar(&o.device, "d", "", "RDMA `device` (default: the first)")
	flag.IntVar(&o.port, "i", 1, "its `port`")
	flag.IntVar(&o.gid, "g", -1, "GID `index`; -1 is none on InfiniBand and the first routable one on RoCE")
	flag.BoolVar(&o.datagrams, "ud", false, "use datagrams, not a reliable connection")
	flag.IntVar(&o.size, "s", 0, "`bytes` in a message (default 4096, or 1024 with -ud)")
	flag.IntVar(&o.count, "n", 1000, "round `trips`")
	flag.IntVar(&o.mtu, "m", 1024, "path MTU of the connection, in `bytes`")
	tcpPort := flag.String("p", "18515", "TCP `port` for swapping addresses")
	flag.Parse()
	log.SetFlags(0)
	if o.size == 0 {
		if o.size = 4096; o.datagrams {
			o.size = 1024
		}
	}
	if flag.NArg() > 1 || o.size < 1 || o.count < 1 {
		log.Fatal("usage: pingpong [flags] [server], with a positive size and count; -h lists the flags")
	}

	client := flag.NArg() == 1
	socket, err := meet(client, net.JoinHostPort(flag.Arg(0), *tcpPort))
	if err != nil {
		log.Fatal(err)
	}
	_, elapsed, err := run(context.Background(), o, socket, client)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%d round trips of %d bytes: %v each\n", o.count, o.size, elapsed/time.Duration(o.count))
}

func meet(client bool, address string) (net.Conn, error) {
	if client {
		return net.Dial("tcp", address)
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, err
	}
	defer listener.Close()
	return listener.Accept()
}

// run plays one side, closes socket, and returns the last message that it received.
func run(ctx context.Context, o options, socket net.Conn, client bool) (last []byte, elapsed time.Duration, err error) {
	defer socket.Close()
	device, err := verbs.Open(o.device)
	if err != nil {
		return nil, 0, err
	}
	defer device.Close()
	p, err := newPlayer(device, o)
	if err != nil {
		return nil, 0, err
	}
	if err := swapAddresses(socket, client, p.self, p.connect); err != nil {
		return nil, 0, err
	}

	start := time.Now()
	for round := range o.count {
		if client {
			err = p.serve(ctx, round)
		} else {
			err = p.echo(ctx)
		}
		if err != nil {
			return nil, 0, fmt.Errorf("round %d: %w", round, err)
		}
	}
	return p.in, time.Since(start), nil
}

func (p *player) serve(ctx context.Context, round int) error {
	for i := range p.out {
		p.out[i] = byte(round + i)
	}
	if err := p.send(ctx); err != nil {
		return err
	}
	if err := p.receive(ctx); err != nil {
		return err
	}
	if !bytes.Equal(p.in, p.out) {
		return errors.New("the echo differs from the message")
	}
	return nil
}

func (p *player) echo(ctx context.Context) error {
	if err := p.receive(ctx); err != nil {
		return err
	}
	copy(p.out, p.in)
	return p.send(ctx)
}
