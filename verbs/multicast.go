package verbs

import "unsafe"

type multicastGroup struct {
	gid GID
	lid uint16
}

// Attach makes a UD queue pair receive the datagrams of a multicast group; lid is the group's on
// InfiniBand, and zero on RoCE. It tells the local device only. For switches to deliver them, the
// port must also join the group: through the subnet manager on InfiniBand, or a socket on RoCE.
func (qp *QueuePair) Attach(group GID, lid uint16) error {
	if !qp.datagram || !group.Addr().IsMulticast() {
		return invalid("attaching to %v: it takes a UD queue pair and a multicast address", group)
	}
	return qp.with(func() error {
		err := verb("ibv_attach_mcast").do(qp.address(), uintptr(unsafe.Pointer(&group)), uintptr(lid))
		if err == nil {
			if qp.groups == nil {
				qp.groups = map[multicastGroup]struct{}{}
			}
			qp.groups[multicastGroup{group, lid}] = struct{}{}
		}
		return err
	})
}

// Detach undoes Attach. Close does so too.
func (qp *QueuePair) Detach(group GID, lid uint16) error {
	return qp.with(func() error { return qp.detach(multicastGroup{group, lid}) })
}

func (qp *QueuePair) detach(group multicastGroup) error {
	err := verb("ibv_detach_mcast").do(qp.address(), uintptr(unsafe.Pointer(&group.gid)), uintptr(group.lid))
	if err == nil {
		delete(qp.groups, group)
	}
	return err
}
