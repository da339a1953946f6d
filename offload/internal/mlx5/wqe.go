package mlx5

import (
	"encoding/binary"
	"unsafe"

	"github.com/weft-hpc/weft/offload/internal/card"
)

// Every send request fills one block, so it does not matter whether SEND_EN counts requests or blocks.
const (
	blockBytes   = 64
	segmentBytes = 16 // also a whole receive request

	opNop           = 0x00
	opSend          = 0x0a
	opWait          = 0x0f
	opReceiveEnable = 0x16
	opSendEnable    = 0x17

	flagSignaled = 0x08
	flagInline   = 1 << 31
	invalidKey   = 0x100 // ends a list of buffers

	workIndexMask       = 1<<16 - 1
	completionIndexMask = 1<<24 - 1
)

var be = binary.BigEndian

// encodeSend writes w, the request at index of queue pair qpn, over a block. target is the number
// of the completion queue that a Wait names, or of the queue pair that an Enable does.
func encodeSend(block []byte, qpn uint32, index uint64, w *card.Work, target uint32) {
	clear(block[:blockBytes])
	op, segments := uint32(opSend), 2
	body := block[segmentBytes:]
	switch {
	case w.Op == card.Wait && w.Count == 0: // would encode as the last index of all
		op, segments = opNop, 1
	case w.Op == card.Wait: // names the last completion needed, counting from zero
		op = opWait
		encodeTarget(body, uint32(w.Count-1)&completionIndexMask, target)
	case w.Op == card.Enable: // names the first request not released
		op = [...]uint32{card.Sends: opSendEnable, card.Receives: opReceiveEnable}[w.Side]
		encodeTarget(body, uint32(w.Count)&workIndexMask, target)
	case len(w.Data) == 0: // a length of zero would mean 2 GiB
		segments = 1
	case w.Inline:
		be.PutUint32(body, flagInline|uint32(len(w.Data)))
		segments = 1 + (4+copy(body[4:], w.Data)+segmentBytes-1)/segmentBytes
	default:
		encodeBuffer(body, w)
	}
	be.PutUint32(block, uint32(index&workIndexMask)<<8|op)
	be.PutUint32(block[4:], qpn<<8|uint32(segments))
	if w.Signaled {
		block[11] = flagSignaled
	}
}

func encodeTarget(segment []byte, index, target uint32) {
	be.PutUint32(segment[8:], index)
	be.PutUint32(segment[12:], target)
}

// encodeBuffer writes a data segment, or for no data the mark that ends a receive's list.
func encodeBuffer(segment []byte, w *card.Work) {
	key, address := uint32(invalidKey), uintptr(0)
	if len(w.Data) > 0 {
		key, address = w.Region.LocalKey(), uintptr(unsafe.Pointer(&w.Data[0]))
	}
	be.PutUint32(segment, uint32(len(w.Data)))
	be.PutUint32(segment[4:], key)
	be.PutUint64(segment[8:], uint64(address))
}
