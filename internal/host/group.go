// Package host brings together the processes of a job that run on one host. It gives them shared memory,
// a way to wake each other, notice of each other's exit and, where the kernel allows, cross-memory attach.
//
// Descriptors pass over an abstract Unix socket, so members may be in different user, PID and mount
// namespaces but must share a network namespace. Nothing has a name in the file system, and nothing
// survives exec or the members' exit. It needs Linux 5.3.
package host

import (
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weft-hpc/weft/internal/mem"
)

// joinTimeout is how long members wait for one that neither comes nor is known to have died.
const joinTimeout = 30 * time.Second

// A Group is this process's view of the members on its host. Its fields do not change after Join.
type Group struct {
	Index      int      // of this process in Members
	Members    []Member // by ascending Process
	CMA        bool     // whether every member can read and write every other's memory; the same on all
	CMARefusal error    // why not: ErrCMAOff, or a cause with its cure
	Heap       *Heap
	Crowded    bool // whether the members outnumber their CPUs or their CPU quota; the same on all

	descriptors []int
	nonce       []byte // which others read to prove that a PID is this process's
	namedTracer bool
	closing     sync.Once
}

// A Member is one process of a Group. The Group owns its descriptors.
type Member struct {
	Process     int // its number in the job
	PID         int // as seen from here, or 0 if it is in another PID namespace
	Exit        int // polls readable once it has exited
	Bell, Alarm int // non-blocking eventfds on which it sleeps: see Ring and Silence
}

// A MemberError says which member made Join fail.
type MemberError struct {
	Process int
	Reason  string
}

// Error names the member and what befell it.
func (e *MemberError) Error() string {
	return fmt.Sprintf("process %d could not join the others on its host: %s", e.Process, e.Reason)
}

// A profile is what a member tells the others about itself.
type profile struct {
	PID          int64
	PIDNamespace uint64
	WantCMA      bool
	NonceAddress uint64
	Nonce        [16]byte
	Processors   processors
}

// Join blocks until all the members, given as ascending process numbers that include self, have called it
// with the same id, token and members. If one of them dies or fails, the others get a *MemberError at
// once; if one never comes, after 30 s.
func Join(id string, token [32]byte, self int, members []int, wantCMA bool) (*Group, error) {
	return join(invitation{id: id, token: token, members: members, timeout: joinTimeout}, self, wantCMA)
}

func join(in invitation, self int, wantCMA bool) (*Group, error) {
	index, found := slices.BinarySearch(in.members, self)
	if !found || !slices.IsSorted(in.members) || len(slices.Compact(slices.Clone(in.members))) != len(in.members) {
		return nil, fmt.Errorf("the members of a host must ascend and include process %d, unlike %v", self, in.members)
	}
	g := &Group{Index: index}
	m, err := meet(in, g)
	if err != nil {
		return nil, in.blame(index, err)
	}
	defer m.close()
	if err := g.form(m, in.members, wantCMA); err != nil {
		failure := in.blame(index, err)
		g.Close() // first, since telling the others may need descriptors
		m.abort(failure)
		return nil, failure
	}
	return g, nil
}

// adopt makes the Group close the descriptors.
func (g *Group) adopt(descriptors ...int) {
	g.descriptors = append(g.descriptors, descriptors...)
}

// The descriptors that a member passes with its profile. Only the first member passes the heap.
const (
	exitDescriptor = iota
	bellDescriptor
	alarmDescriptor
	heapDescriptor
)

func (g *Group) form(m meeting, members []int, wantCMA bool) error {
	if err := g.openDescriptors(len(members)); err != nil {
		return err
	}
	own := g.newProfile(wantCMA)
	data, err := binary.Append(nil, binary.NativeEndian, &own)
	if err != nil {
		return err
	}
	records, err := m.share(record{data, slices.Clone(g.descriptors)})
	if err != nil {
		return err
	}
	profiles := make([]profile, len(members))
	for i, r := range records {
		_, err := binary.Decode(r.data, binary.NativeEndian, &profiles[i])
		if err != nil || len(r.descriptors) != descriptorsOf(i) {
			return &MemberError{members[i], errMalformed.Error()}
		}
		member := Member{Process: members[i], Exit: r.descriptors[exitDescriptor],
			Bell: r.descriptors[bellDescriptor], Alarm: r.descriptors[alarmDescriptor]}
		if profiles[i].PIDNamespace == own.PIDNamespace {
			member.PID = int(profiles[i].PID)
		}
		g.Members = append(g.Members, member)
	}
	g.Heap = newHeap(records[0].descriptors[heapDescriptor], g.Index, len(members))
	g.Crowded = crowded(profiles)
	return g.agreeOnCMA(m, profiles)
}

func descriptorsOf(index int) int {
	if index == 0 {
		return heapDescriptor + 1
	}
	return heapDescriptor
}

func (g *Group) openDescriptors(members int) error {
	exit, err := unix.PidfdOpen(os.Getpid(), 0)
	if err != nil {
		return fmt.Errorf("pidfd_open, which needs Linux 5.3 and a seccomp profile that allows it: %w", err)
	}
	g.adopt(exit)
	for range 2 {
		event, err := unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK)
		if err != nil {
			return os.NewSyscallError("eventfd", err)
		}
		g.adopt(event)
	}
	if g.Index != 0 {
		return nil
	}
	heap, err := unix.MemfdCreate("weft", unix.MFD_CLOEXEC)
	if err != nil {
		return os.NewSyscallError("memfd_create", err)
	}
	g.adopt(heap)
	if err := unix.Ftruncate(heap, int64(members)*int64(memberSpan(members))); err != nil {
		return fmt.Errorf("shared memory is one vast sparse file, so it needs `ulimit -f unlimited`: %w", err)
	}
	return nil
}

func (g *Group) newProfile(wantCMA bool) profile {
	own := profile{PID: int64(os.Getpid()), WantCMA: wantCMA, Processors: ownProcessors()}
	_, _ = rand.Read(own.Nonce[:])
	g.nonce = slices.Clone(own.Nonce[:])
	own.NonceAddress = uint64(mem.Address(g.nonce))
	// Without /proc all namespaces look alike, and only the nonce tells a wrong PID.
	var namespace unix.Stat_t
	if unix.Stat("/proc/self/ns/pid", &namespace) == nil {
		own.PIDNamespace = namespace.Ino
	}
	return own
}

// Close closes the Heap and every descriptor, which nothing may use any more. It does not wait for or
// disturb the other members. It is idempotent.
func (g *Group) Close() (err error) {
	g.closing.Do(func() {
		if g.Heap != nil {
			err = g.Heap.Close()
		}
		g.forgetTracer()
		err = errors.Join(err, closeAll(g.descriptors))
	})
	return err
}

func closeAll(descriptors []int) (err error) {
	for _, fd := range descriptors {
		err = errors.Join(err, unix.Close(fd))
	}
	return err
}
