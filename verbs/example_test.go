//go:build rdma

package verbs_test

import (
	"context"
	"fmt"
	"log"

	"github.com/weft-hpc/weft/verbs"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

// One whole transfer, over a queue pair that is connected to itself. Two processes would swap their
// addresses and queue pair numbers first, over TCP for instance.
func Example() {
	device := must(verbs.Open(""))
	defer device.Close() // and everything below
	domain := must(device.NewProtectionDomain())
	inbox := must(domain.Allocate(64, verbs.LocalWrite))
	queue := must(device.NewCompletionQueue(2, must(device.NewCompletionChannel())))
	pair := must(domain.NewRC(verbs.QueuePairConfig{
		Send:     queue,
		Capacity: verbs.Capacity{SendDepth: 1, ReceiveDepth: 1, Inline: 32},
	}))

	// On RoCE, the last GID is usually that of the interface's IP address.
	gids := must(device.GIDs(1))
	gid := gids[len(gids)-1]
	self := verbs.Address{LID: must(device.Port(1)).LID, GID: gid.GID, SourceGID: gid.Index}
	if err := pair.Connect(verbs.Connection{Address: self, QueuePair: pair.Number()}); err != nil {
		log.Print(err)
		return
	}

	must(pair.PostReceive(verbs.ReceiveRequest{Buffer: inbox.Buffer(0, 64)}))
	must(pair.PostSend(verbs.SendRequest{Op: verbs.Send, Flags: verbs.Inline, Buffer: verbs.Buffer{Data: []byte("hello")}}))

	done := make([]verbs.Completion, 1)
	must(queue.Wait(context.Background(), done))
	fmt.Printf("%s %v\n", inbox.Bytes()[:done[0].Length], done[0].Err())
	// Output: hello <nil>
}
