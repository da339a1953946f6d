package verbs

import (
	"cmp"
	"errors"
	"fmt"
	"syscall"
	"unsafe"
)

// Capacity is the size of a queue pair.
type Capacity struct {
	SendDepth      int // requests posted and not yet known to be complete
	ReceiveDepth   int // ignored with a shared receive queue
	SendBuffers    int // in one request; zero means 1
	ReceiveBuffers int

	// Inline is the most bytes in an Inline request. It is only a wish: devices do not state their
	// limit, so it is lowered until the device accepts it. QueuePair.Capacity tells the outcome.
	Inline int
}

// QueuePairConfig describes a new queue pair.
type QueuePairConfig struct {
	Capacity
	Send    *CompletionQueue    // gets the completions of the send queue
	Receive *CompletionQueue    // and of receives; nil means the same
	Shared  *SharedReceiveQueue // supplies the receives, if not nil

	Port      int // zero means 1
	Partition int // an index into the port's partition key table

	Access Access // RC: what the peer may do to regions that allow it too
	QKey   uint32 // UD: datagrams with another key are dropped; below 1<<31
}

// QueuePair is a send queue and a receive queue: either reliable and connected to one peer (RC), or
// for unreliable datagrams to and from anyone (UD).
type QueuePair struct {
	node
	number   uint32
	capacity Capacity
	datagram bool
	shared   bool
	port     int
	link     PortAttributes

	// use guards these.
	canSend  bool
	sends    sendQueue
	receives receiveQueue
	groups   map[multicastGroup]struct{}
}

// NewRC creates a reliable queue pair. It takes receives at once, and sends after Connect.
func (pd *ProtectionDomain) NewRC(config QueuePairConfig) (*QueuePair, error) {
	qp, err := pd.newQueuePair(&config, typeRC)
	if err != nil {
		return nil, err
	}
	return qp.unless(qp.with(func() error {
		return qp.modify(&cQPAttr{state: stateInit, port: uint8(qp.port), partition: uint16(config.Partition), access: uint32(config.Access)},
			setPort|setPartition|setAccess)
	}))
}

// NewUD creates a datagram queue pair, ready to send and receive.
func (pd *ProtectionDomain) NewUD(config QueuePairConfig) (*QueuePair, error) {
	qp, err := pd.newQueuePair(&config, typeUD)
	if err != nil {
		return nil, err
	}
	return qp.unless(qp.with(func() error {
		err := qp.modify(&cQPAttr{state: stateInit, port: uint8(qp.port), partition: uint16(config.Partition), qkey: config.QKey},
			setPort|setPartition|setQKey)
		if err != nil {
			return err
		}
		return qp.start(&cQPAttr{}, 0, setSendPSN)
	}))
}

// unless returns qp, or closes it if err is not nil.
func (qp *QueuePair) unless(err error) (*QueuePair, error) {
	if err != nil {
		return nil, errors.Join(err, qp.Close())
	}
	return qp, nil
}

func (config *QueuePairConfig) check(limits *DeviceAttributes) error {
	switch {
	case config.Send == nil:
		return invalid("a queue pair needs a completion queue in Send")
	case min(config.SendDepth, config.ReceiveDepth) < 0 || max(config.SendDepth, config.ReceiveDepth) > limits.MaxQueueDepth:
		return invalid("queues of %d sends and %d receives: the device takes 0 to %d", config.SendDepth, config.ReceiveDepth, limits.MaxQueueDepth)
	case min(config.SendBuffers, config.ReceiveBuffers) < 0 || max(config.SendBuffers, config.ReceiveBuffers) > limits.MaxBuffers:
		return invalid("requests of %d and %d buffers: the device takes up to %d", config.SendBuffers, config.ReceiveBuffers, limits.MaxBuffers)
	case config.Inline < 0:
		return invalid("%d inline bytes", config.Inline)
	}
	return nil
}

func (pd *ProtectionDomain) newQueuePair(config *QueuePairConfig, kind int32) (*QueuePair, error) {
	if err := config.check(&pd.context.attributes); err != nil {
		return nil, err
	}
	qp := &QueuePair{datagram: kind == typeUD, shared: config.Shared != nil, port: cmp.Or(config.Port, 1)}
	var err error
	if qp.link, err = pd.context.Port(qp.port); err != nil {
		return nil, err
	}
	receive := cmp.Or(config.Receive, config.Send)
	init := cQPInitAttr{kind: kind, sendCQ: config.Send.address(), receiveCQ: receive.address(), capacity: cQPCap{
		sendDepth: uint32(config.SendDepth), sendBuffers: uint32(max(config.SendBuffers, 1)),
		inline: uint32(min(config.Inline, mostInline)),
	}}
	var shared *node
	if qp.shared {
		shared, init.srq = &config.Shared.node, config.Shared.address()
	} else {
		init.capacity.receiveDepth, init.capacity.receiveBuffers = uint32(config.ReceiveDepth), uint32(max(config.ReceiveBuffers, 1))
	}
	qp.destroy = func() error {
		for group := range qp.groups {
			if err := qp.detach(group); err != nil {
				return err
			}
		}
		return verb("ibv_destroy_qp").do(qp.address())
	}
	return made(qp, qp.make(qp, "", func() (unsafe.Pointer, error) { return qp.create(pd, init) },
		&pd.node, &config.Send.node, &receive.node, shared))
}

// mostInline is above the limit of every known device.
const mostInline = 1024

func (qp *QueuePair) create(pd *ProtectionDomain, wish cQPInitAttr) (unsafe.Pointer, error) {
	for {
		granted := wish
		pointer, err := verb("ibv_create_qp").create(pd.address(), uintptr(unsafe.Pointer(&granted)))
		if inline := wish.capacity.inline; inline > 0 && (errors.Is(err, syscall.EINVAL) || errors.Is(err, syscall.ENOMEM)) {
			wish.capacity.inline = (inline - 1) * 3 / 4 &^ 15
			continue
		} else if err != nil {
			return nil, err
		}
		got := granted.capacity
		qp.number = (*cQPHead)(pointer).number
		qp.capacity = Capacity{int(got.sendDepth), int(got.receiveDepth), int(got.sendBuffers), int(got.receiveBuffers), int(got.inline)}
		qp.sends.gather = gather{domain: pd, most: qp.capacity.SendBuffers}
		qp.receives = receiveQueue{gather: gather{domain: pd, most: qp.capacity.ReceiveBuffers}, call: "ibv_post_recv", post: pd.context.verbs.postReceive}
		return pointer, nil
	}
}

// start takes an initialised queue pair through its two remaining transitions.
func (qp *QueuePair) start(attr *cQPAttr, toReceive, toSend uintptr) error {
	attr.state = stateReadyToReceive
	if err := qp.modify(attr, toReceive); err != nil {
		return err
	}
	attr.state = stateReadyToSend
	err := qp.modify(attr, toSend)
	qp.canSend = err == nil
	return err
}

func (qp *QueuePair) modify(attr *cQPAttr, mask uintptr) error {
	err := verb("ibv_modify_qp").do(qp.address(), uintptr(unsafe.Pointer(attr)), mask|setState)
	if err != nil {
		state := named(int(attr.state), []string{stateInit: "INIT", "RTR", "RTS", stateError: "ERR"})
		return fmt.Errorf("moving a queue pair to %s on port %d of %s, which is %v: %w", state, qp.port, qp.context.device.Name, qp.link.State, err)
	}
	return nil
}

// Close frees the queue pair. On return the device has finished with its buffers. Its unfinished
// requests may never complete, and a device may discard its completions that were not yet polled,
// those of receives taken from a shared queue included. Abort completes them first.
func (qp *QueuePair) Close() error { return qp.close() }

// Abort puts the queue pair in the error state: it stops talking, and its unfinished requests
// complete as Flushed.
func (qp *QueuePair) Abort() error {
	return qp.with(func() error { return qp.modify(&cQPAttr{state: stateError}, 0) })
}

// Number is how peers and completions name the queue pair.
func (qp *QueuePair) Number() uint32 { return qp.number }

// Capacity is what the device granted: at least what was asked for, except for Inline.
func (qp *QueuePair) Capacity() Capacity { return qp.capacity }
