package cma_test

import (
	"fmt"
	"log"
	"os"
	"runtime"
	"unsafe"

	"github.com/weft-hpc/weft/cma"
)

func Example() {
	// The owner pins its memory, and tells the other process its PID and the address.
	// Here one process plays both parts.
	message := []byte("hello, world")
	var pinner runtime.Pinner
	pinner.Pin(&message[0])
	defer pinner.Unpin()
	pid, address := os.Getpid(), uintptr(unsafe.Pointer(&message[0]))

	if err := cma.Probe(pid); err != nil {
		log.Panic(err) // says why not, and the cure
	}
	if err := cma.Write(pid, []byte("W"), address+7); err != nil {
		log.Panic(err)
	}
	words := make([]byte, 10)
	spans := []cma.Span{{Address: address + 7, Length: 5}, {Address: address, Length: 5}}
	if err := cma.ReadVector(pid, [][]byte{words}, spans); err != nil {
		log.Panic(err)
	}
	fmt.Println(string(words))
	// Output: Worldhello
}
