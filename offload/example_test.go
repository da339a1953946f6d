package offload_test

import (
	"context"
	"fmt"
	"log"

	"github.com/weft-hpc/weft/offload"
	"github.com/weft-hpc/weft/offload/cardmodel"
)

// A relay forwards a message with no help from its processor. One device plays all three parts here.
// For a real one, call OpenSoftware or OpenMLX5.
func Example() {
	ctx := context.Background()
	device := must(offload.OpenDEVX(cardmodel.New(cardmodel.Options{})))
	defer device.Close()

	// Across hosts, the two ends swap their addresses by any other means.
	connect := func(a, b *offload.Queue) {
		check(a.Connect(b.Address()))
		check(b.Connect(a.Address()))
	}
	source, in := must(device.NewQueue(offload.QueueConfig{})), must(device.NewQueue(offload.QueueConfig{}))
	out, sink := must(device.NewQueue(offload.QueueConfig{ManagedSends: true})), must(device.NewQueue(offload.QueueConfig{}))
	connect(source, in)
	connect(out, sink)
	master := must(device.NewQueue(offload.QueueConfig{Master: true}))
	check(master.Connect(master.Address()))

	memory := make([]byte, 10)
	region := must(device.Register(memory))
	relayed, arrived := memory[:5], memory[5:]

	// The relay posts its list before there is anything to forward, and is then free.
	must(device.Post(ctx,
		offload.Receive(in, region, relayed),
		offload.Send(out, region, relayed),
		offload.Wait(master, in.Receives(), 1),
		offload.Enable(master, out.Sends(), 1)))

	must(device.Post(ctx, offload.Receive(sink, region, arrived), offload.SendInline(source, []byte("hello"))))
	check(sink.Receives().Await(ctx, 1))
	fmt.Println(string(arrived))
	// Output: hello
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}
