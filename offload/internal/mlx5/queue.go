package mlx5

import (
	"errors"
	"fmt"
	"math/rand/v2"

	"github.com/weft-hpc/weft/offload/internal/card"
	"github.com/weft-hpc/weft/offload/internal/devx"
)

// The words of a queue pair's doorbell record.
const receiveWord, sendWord = 0, 1

// queue is a DEVX queue pair. Its memory holds the receive ring and then the send ring.
type queue struct {
	shared
	card     *Card
	config   card.Config
	cqs      [2]*completionQueue
	sequence uint32
	posted   [2]uint64
}

// NewQueue implements card.Card.
func (c *Card) NewQueue(config card.Config) (card.Queue, error) {
	// The send ring starts on a block, and so the receive ring fills at least one.
	config.Depth[card.Receives] = max(config.Depth[card.Receives], blockBytes/segmentBytes)
	sends, receives := config.Depth[card.Sends], config.Depth[card.Receives]
	if max(sends, receives) > c.maxDepth {
		return nil, fmt.Errorf("the card's queues hold at most %d requests", c.maxDepth)
	}
	memory, err := share(c.device, receives*segmentBytes+sends*blockBytes)
	if err != nil {
		return nil, err
	}
	q := &queue{shared: memory, card: c, config: config, sequence: rand.Uint32N(1 << 24)}
	if err := q.create(); err != nil {
		return nil, errors.Join(err, q.Close())
	}
	return q, nil
}

func (q *queue) create() (err error) {
	for side, depth := range q.config.Depth {
		q.cqs[side], err = q.card.newCompletionQueue(depth, func() { q.config.Notify(card.Side(side)) })
		if err != nil {
			return err
		}
	}
	in := createQP.input()
	in.set(qpMigration, migrated)
	in.set(qpPD, q.card.pd)
	in.set(qpUAR, q.card.uar)
	in.set(qpTimestamp, q.card.timestamp)
	in.set(qpLogSends, log2(q.config.Depth[card.Sends]))
	in.set(qpLogReceives, log2(q.config.Depth[card.Receives]))
	in.set(qpSendCQ, q.cqs[card.Sends].number)
	in.set(qpReceiveCQ, q.cqs[card.Receives].number)
	in.setFlag(qpMaster, q.config.Master)
	in.setFlag(qpManagedSend, q.config.Managed[card.Sends])
	in.setFlag(qpManagedReceive, q.config.Managed[card.Receives])
	in.set(qpRingValid, 1)
	in.set(qpRingMemory, q.id)
	in.set(qpRecordValid, 1)
	in.set(qpRecordMemory, q.id)
	in.set(qpRecordOffset, uint32(q.record))
	if q.object, q.number, err = q.card.create(createQP, in); err != nil {
		return err
	}
	return q.transition(resetToInit, func(in command) {
		in.set(qpMigration, migrated)
		q.setPort(in)
	})
}

func (q *queue) setPort(in command) {
	_, port := q.device.Address()
	in.set(pathPort, uint32(port))
}

func (q *queue) transition(op opcode, fill func(command)) error {
	in, out := op.input(), make(command, replyBytes)
	in.set(objectNumber, q.number)
	fill(in)
	return op.explain(q.device.Modify(q.object, in, out), out)
}

func (q *queue) Endpoint() card.Endpoint {
	address, _ := q.device.Address()
	return card.Endpoint{Port: address, Number: q.number, Sequence: q.sequence}
}

func (q *queue) Connect(to card.Endpoint) error {
	path, err := q.device.Path(to.Port)
	if err != nil {
		return err
	}
	err = q.transition(initToReceive, func(in command) {
		in.set(qpMTU, log2(path.MTU)-7) // 1 is 256 bytes
		in.set(qpLogMaxMessage, q.card.logMessage)
		in.set(qpRemote, to.Number)
		in.set(qpReceiveSequence, to.Sequence)
		in.set(qpRNRDelay, rnrDelay640us)
		q.setPort(in)
		setPath(in, path)
	})
	if err != nil {
		return err
	}
	return q.transition(receiveToSend, func(in command) {
		in.set(qpSendSequence, q.sequence)
		in.set(qpRetries, sevenRetries)
		in.set(qpRNRRetries, sevenRetries)
		in.set(qpLogAckFrequency, ackEvery256)
		in.set(pathAckTimeout, card.AckTimeoutCode)
		q.setPort(in)
	})
}

func setPath(in command, path devx.Path) {
	if path.Global {
		copy(in[pathGIDByte:], path.GID[:])
		in.set(pathSourceGID, uint32(path.SourceGID))
		in.set(pathHopLimit, uint32(path.HopLimit))
		in.set(pathTrafficClass, uint32(path.TrafficClass))
	}
	if !path.Ethernet {
		in.setFlag(pathGlobal, path.Global) // reserved on RoCE, where every packet has GIDs
		in.set(pathLID, uint32(path.LID))
		in.set(pathServiceLevel, uint32(path.ServiceLevel))
		return
	}
	copy(in[pathMACByte:], path.MAC[:])
	in.set(pathPriority, uint32(path.ServiceLevel))
	if path.UDPPort != 0 {
		in.set(pathUDPPort, uint32(path.UDPPort))
		in.set(pathDSCP, uint32(path.TrafficClass>>2))
	}
}

func (q *queue) block(index uint64) []byte {
	ring := q.memory[q.config.Depth[card.Receives]*segmentBytes:]
	return ring[int(index)&(q.config.Depth[card.Sends]-1)*blockBytes:][:blockBytes]
}

func (q *queue) Post(w *card.Work) {
	index := q.posted[w.Op.Side()]
	q.posted[w.Op.Side()]++
	var target uint32
	switch w.Op {
	case card.Receive:
		encodeBuffer(q.memory[int(index)&(q.config.Depth[card.Receives]-1)*segmentBytes:], w)
		return
	case card.Wait:
		target = w.Target.(*queue).cqs[w.Side].number
	case card.Enable:
		target = w.Target.(*queue).number
	case card.Send:
	}
	encodeSend(q.block(index), q.number, index, w, target)
}

func (q *queue) Flush(side card.Side) {
	posted := q.posted[side]
	switch {
	case side == card.Receives: // a managed ring's record moves too, and RECV_EN holds it back
		q.publish(receiveWord, uint32(posted)&workIndexMask)
	case q.config.Managed[card.Sends]:
		// A doorbell would start it. The barriers of the master's doorbell publish these requests.
	default:
		q.publish(sendWord, uint32(posted)&workIndexMask)
		q.device.RingSend(be.Uint64(q.block(posted - 1)))
	}
}

func (q *queue) Poll(side card.Side) card.Progress { return q.cqs[side].poll() }

func (q *queue) Arm(side card.Side) { q.cqs[side].arm() }

// Close moves the queue pair to the error state first, which is how a blocked WAIT is cancelled.
func (q *queue) Close() error {
	if q.object != 0 {
		_ = q.transition(toError, func(command) {}) // destroying it is what must succeed
	}
	err := q.release()
	for _, cq := range q.cqs {
		if cq != nil {
			err = errors.Join(err, cq.close())
		}
	}
	return err
}
