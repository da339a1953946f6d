package verbs

import (
	"context"
	"errors"
	"fmt"
	"syscall"
	"unsafe"
)

// Event is something that happened to a device or one of its objects outside any work request.
// The field that matches its type is set.
type Event struct {
	Type            EventType
	Port            int
	QueuePair       *QueuePair
	CompletionQueue *CompletionQueue
	SharedQueue     *SharedReceiveQueue
}

func (e Event) String() string {
	switch {
	case e.Port != 0:
		return fmt.Sprintf("%v on port %d", e.Type, e.Port)
	case e.QueuePair != nil:
		return fmt.Sprintf("%v on queue pair %d", e.Type, e.QueuePair.Number())
	}
	return e.Type.String()
}

// EventType says what happened.
type EventType int

// The types of event.
const (
	EventCompletionQueueError EventType = iota
	EventQueuePairFatal
	EventQueuePairRequestError
	EventQueuePairAccessError
	EventEstablished
	EventSendQueueDrained
	EventPathMigrated
	EventPathMigrationError
	EventDeviceFatal
	EventPortActive
	EventPortError
	EventLIDChanged
	EventPartitionsChanged
	EventSubnetManagerChanged
	EventSharedQueueError
	EventSharedQueueLimit
	EventLastReceive // a failed queue pair will take no more from its shared receive queue
	EventReregister
	EventGIDsChanged
)

func (t EventType) String() string {
	return named(t, []string{
		"completion queue overflow or error", "fatal error", "invalid request", "access violation",
		"communication established", "send queue drained", "path migrated", "path migration failed",
		"fatal device error", "link up", "link down", "LID changed", "partition keys changed",
		"subnet manager changed", "shared receive queue error", "shared receive queue below its limit",
		"last receive taken", "reregistration requested", "GID table changed",
	})
}

// EventDescriptor is readable while NextEvent has an event to give. It is non-blocking, and stays
// the context's: poll it, but neither read nor close it.
func (c *Context) EventDescriptor() int { return c.events.fd }

// NextEvent takes the oldest pending event, if there is one.
func (c *Context) NextEvent() (event Event, ok bool, err error) {
	err = c.with(func() error {
		raw := new(cAsyncEvent)
		if err := verb("ibv_get_async_event").do(c.address(), uintptr(unsafe.Pointer(raw))); err != nil {
			return err
		}
		// Until the acknowledgement, the event's object cannot be destroyed.
		event, ok = c.decode(raw), true
		_, _ = verb("ibv_ack_async_event").function().Call(uintptr(unsafe.Pointer(raw)))
		return nil
	})
	if errors.Is(err, syscall.EAGAIN) {
		err = nil
	}
	return event, ok, err
}

func (c *Context) decode(raw *cAsyncEvent) Event {
	event := Event{Type: EventType(raw.kind)}
	switch event.Type {
	case EventDeviceFatal:
	case EventPortActive, EventPortError, EventLIDChanged, EventPartitionsChanged,
		EventSubnetManagerChanged, EventReregister, EventGIDsChanged:
		event.Port = int(int32(raw.element))
	default:
		owner, _ := c.owners.Load(raw.element)
		event.QueuePair, _ = owner.(*QueuePair)
		event.CompletionQueue, _ = owner.(*CompletionQueue)
		event.SharedQueue, _ = owner.(*SharedReceiveQueue)
	}
	return event
}

// WaitEvent parks the goroutine until there is an event, ctx ends or the context is closed.
func (c *Context) WaitEvent(ctx context.Context) (event Event, err error) {
	err = c.events.wait(ctx, func() (ok bool, err error) {
		event, ok, err = c.NextEvent()
		return ok, err
	})
	return event, err
}
