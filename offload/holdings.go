package offload

import (
	"errors"
	"io"
	"slices"
)

// holdings makes queues and regions that are closed together. After the first failure, which stays in
// err, its methods do nothing and return nil.
type holdings struct {
	device  *Device
	queues  []io.Closer
	regions []io.Closer
	err     error
}

func (h *holdings) queue(config QueueConfig) (q *Queue) {
	if h.err == nil {
		if q, h.err = h.device.NewQueue(config); h.err == nil {
			h.queues = append(h.queues, q)
		}
	}
	return q
}

// loopback makes a queue that is connected to itself.
func (h *holdings) loopback(config QueueConfig) *Queue {
	q := h.queue(config)
	if h.err == nil {
		h.err = q.Connect(q.Address())
	}
	return q
}

func (h *holdings) register(data []byte) (r *Region) {
	if h.err == nil {
		if r, h.err = h.device.Register(data); h.err == nil {
			h.regions = append(h.regions, r)
		}
	}
	return r
}

// close closes the queues, newest first, so make a master after those that it names.
func (h *holdings) close() (err error) {
	for _, c := range slices.Backward(slices.Concat(h.regions, h.queues)) {
		err = errors.Join(err, c.Close())
	}
	h.queues, h.regions = nil, nil
	return err
}
