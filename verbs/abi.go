package verbs

import (
	"unsafe"

	"github.com/weft-hpc/weft/csrc"
)

// These types lay out the part of libibverbs' stable ABI that the package uses. Those named Head
// are only the start of a structure that the library allocates. TestABI holds every size, offset
// and constant against the real headers.

type cDeviceHead struct {
	_             [2]uintptr
	nodeType      int32
	transportType int32
	name          [64]byte
}

type cContextHead struct {
	_           [12]uintptr
	pollCQ      csrc.Func
	notifyCQ    csrc.Func
	_           [7]uintptr
	postSRQ     csrc.Func
	_           [4]uintptr
	postSend    csrc.Func
	postReceive csrc.Func
	_           [5]uintptr
	_           int32
	asyncFD     int32
}

type cChannelHead struct {
	_  uintptr
	fd int32
}

type cCQHead struct {
	_       [3]uintptr
	_       uint32
	entries int32
}

type cQPHead struct {
	_      [6]uintptr
	_      uint32
	number uint32
}

type cMRHead struct {
	_                   [4]uintptr
	_                   uint32
	localKey, remoteKey uint32
}

type cDeviceAttr struct {
	firmware          [64]byte
	guid              [8]byte
	_                 uint64
	maxRegionSize     uint64
	_                 uint64
	vendor, part      uint32
	_                 uint32
	maxQP, maxWR      int32
	_                 uint32
	maxSGE            int32
	_                 int32
	maxCQ, maxCQE     int32
	maxMR             int32
	_                 int32
	maxResponderReads int32
	_                 [2]int32
	maxInitiatorReads int32
	_                 int32
	atomics           int32
	_                 [5]int32
	maxGroups         int32
	maxGroupSize      int32
	_                 int32
	maxAH             int32
	_                 [2]int32
	maxSRQ, maxSRQWR  int32
	maxSRQSGE         int32
	_                 [3]byte
	ports             uint8
}

type cPortAttr struct {
	state             int32
	maxMTU, activeMTU int32
	gids              int32
	_                 uint32
	maxMessage        uint32
	_                 [2]uint32
	partitions, lid   uint16
	_                 [10]byte
	linkLayer, flags  uint8
	_                 uint16
}

type cGIDEntry struct {
	_                         [0]uint64
	gid                       GID
	index, port, kind, netdev uint32
}

type cAsyncEvent struct {
	element uintptr
	kind    int32
}

type cAHAttr struct {
	_                                 [0]uint64
	gid                               GID
	flowLabel                         uint32
	sourceGID, hopLimit, trafficClass uint8
	_                                 uint8
	lid                               uint16
	serviceLevel                      uint8
	_                                 [2]uint8
	global, port                      uint8
}

type cSRQAttr struct{ depth, buffers, limit uint32 }

type cSRQInitAttr struct {
	_    uintptr
	attr cSRQAttr
}

type cQPCap struct{ sendDepth, receiveDepth, sendBuffers, receiveBuffers, inline uint32 }

type cQPInitAttr struct {
	_                      uintptr
	sendCQ, receiveCQ, srq uintptr
	capacity               cQPCap
	kind                   int32
	_                      int32
}

type cQPAttr struct {
	state                             int32
	_                                 int32
	mtu                               int32
	_                                 int32
	qkey, receivePSN, sendPSN, remote uint32
	access                            uint32
	_                                 cQPCap
	path                              cAHAttr
	_                                 cAHAttr
	partition                         uint16
	_                                 [4]byte
	initiatorReads, responderReads    uint8
	rnrTimer, port, timeout           uint8
	retries, rnrRetries               uint8
	_                                 [2]uint8
	_                                 uint32
}

type cSGE struct {
	address     uintptr
	length, key uint32
}

type cReceiveWR struct {
	id            uint64
	next, buffers uintptr
	count         int32
}

type cSendWR struct {
	id            uint64
	next, buffers uintptr
	count         int32
	opcode, flags uint32
	immediate     uint32
	// target is a union of {address, key}, {address, operand, swap, key} and {handle, number, qkey}.
	target [4]uint64
	_      [7]uint64
}

// Values of ibv_qp_type, ibv_qp_state and ibv_qp_attr_mask, and single flags.
const (
	typeRC = 2
	typeUD = 4

	stateInit           = 1
	stateReadyToReceive = 2
	stateReadyToSend    = 3
	stateError          = 6

	setState          = 1 << 0
	setAccess         = 1 << 3
	setPartition      = 1 << 4
	setPort           = 1 << 5
	setQKey           = 1 << 6
	setPath           = 1 << 7
	setMTU            = 1 << 8
	setTimeout        = 1 << 9
	setRetries        = 1 << 10
	setRNRRetries     = 1 << 11
	setReceivePSN     = 1 << 12
	setInitiatorReads = 1 << 13
	setRNRTimer       = 1 << 15
	setSendPSN        = 1 << 16
	setResponderReads = 1 << 17
	setRemote         = 1 << 20

	setSRQLimit     = 1 << 1
	portNeedsGRH    = 1 << 0
	transportIWARP  = 1
	linkEthernet    = 2
	receivedOpcodes = 1 << 7
)

// head views the start of the C structure behind an object.
func head[T any](n *node) *T { return (*T)(n.pointer()) }

// addressOf is where b lies. The caller keeps b alive, and off the stack, which moves.
func addressOf[T any](b []T) uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(b))) }
