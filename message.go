package weft

import (
	"github.com/weft-hpc/weft/internal/core"
	"github.com/weft-hpc/weft/internal/mem"
)

// These are far from any real rank or tag, so that rank-1 on rank 0 is an error and not a wildcard.
const (
	// AnySource makes a receive match a message from any rank.
	AnySource = core.AnySource

	// AnyTag makes a receive match a message with any tag.
	AnyTag = core.AnyTag

	// NoRank, as a source or a destination, makes a transfer succeed at once and move nothing.
	NoRank = core.NoRank
)

// Status describes a message that was received or probed.
type Status struct {
	Source, Tag int
	Count       int // in elements
}

// Send sends buf to a rank, with a tag from 0 to MaxInt32, and returns when buf is reusable. That may
// not be until the message is received: it is for a long message, or when the receiver already
// holds many. Messages from one sender on one communicator match in order.
func Send[T any](c *Comm, buf []T, to, tag int) error {
	if _, err := core.Describe[T](c.core()); err != nil {
		return err
	}
	return c.core().Send(mem.Bytes(buf), to, tag)
}

// Isend starts a [Send]. The operation reads buf until it ends.
func Isend[T any](c *Comm, buf []T, to, tag int) Request {
	if _, err := core.Describe[T](c.core()); err != nil {
		return Request(core.Failed(err))
	}
	return Request(c.core().Isend(mem.Bytes(buf), to, tag))
}

// Recv blocks until a message from a rank with a tag is in buf. A shorter message is fine. A longer
// one fills buf, is consumed, and gives [ErrTruncated].
func Recv[T any](c *Comm, buf []T, from, tag int) (Status, error) {
	_, status, err := receive(c, buf, from, tag, core.IntoBuffer)
	return status, err
}

// Irecv starts a [Recv]. The operation owns buf, and status if that is not nil, until it ends.
func Irecv[T any](c *Comm, buf []T, from, tag int, status *Status) Request {
	if _, err := core.Describe[T](c.core()); err != nil {
		return Request(core.Failed(err))
	}
	return Request(c.core().Irecv(mem.Bytes(buf), mem.SizeOf[T](), from, tag, (*core.Status)(status)))
}

// RecvAlloc receives a message of unknown length into a new slice.
func RecvAlloc[T any](c *Comm, from, tag int) ([]T, Status, error) {
	data, status, err := receive[T](c, nil, from, tag, core.IntoNewBuffer)
	if err != nil {
		return nil, status, err
	}
	return mem.View[T](data), status, nil
}

// Probe blocks until there is a message that a receive with these arguments would match, and
// describes it. It reserves nothing: another goroutine may take the message first.
func Probe[T any](c *Comm, from, tag int) (Status, error) {
	_, status, err := receive[T](c, nil, from, tag, core.LookOnly)
	return status, err
}

func receive[T any](c *Comm, buf []T, from, tag int, how core.Receipt) ([]byte, Status, error) {
	if _, err := core.Describe[T](c.core()); err != nil {
		return nil, Status{}, err
	}
	data, status, err := c.core().Recv(mem.Bytes(buf), mem.SizeOf[T](), from, tag, how)
	return data, Status(status), err
}

// Sendrecv sends src to one rank while it receives dst from another, with the same tag, and so
// cannot deadlock in a ring. If the slices overlap, what is sent is what src held before the call.
func Sendrecv[T any](c *Comm, dst []T, from int, src []T, to, tag int) (Status, error) {
	if _, err := core.Describe[T](c.core()); err != nil {
		return Status{}, err
	}
	status, err := c.core().Sendrecv(mem.Bytes(dst), mem.SizeOf[T](), from, mem.Bytes(src), to, tag)
	return Status(status), err
}
