package host

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"time"

	"golang.org/x/sys/unix"
)

// A meeting connects the members for the length of Join. The first of them is its hub.
type meeting interface {
	// share gives every member's record to all of them. The Group adopts the descriptors that arrive.
	share(own record) ([]record, error)
	// abort tells the other members why there will be no Group.
	abort(failure *MemberError)
	close()
}

// An invitation is what all the members know beforehand.
type invitation struct {
	id      string
	token   [32]byte
	members []int
	timeout time.Duration
}

func meet(in invitation, g *Group) (meeting, error) {
	switch {
	case len(in.members) == 1:
		return alone{}, nil
	case g.Index == 0:
		return listen(in, g)
	}
	return dial(in, g)
}

// alone is the meeting of a single member.
type alone struct{}

func (alone) share(own record) ([]record, error) { return []record{own}, nil }
func (alone) abort(*MemberError)                 {}
func (alone) close()                             {}

// address hashes the id, which may be longer than a socket's name.
func (in invitation) address() *net.UnixAddr {
	digest := sha256.Sum256([]byte(in.id))
	return &net.UnixAddr{Net: "unixpacket", Name: fmt.Sprintf("@weft-%x-%d", digest[:16], in.members[0])}
}

// blame attributes err to the member of that index, unless it names a member already.
func (in invitation) blame(index int, err error) *MemberError {
	if failure, ok := errors.AsType[*MemberError](err); ok {
		return failure
	}
	reason := err.Error()
	if errors.Is(err, unix.EMFILE) || errors.Is(err, unix.ETOOMANYREFS) {
		// The hub holds three descriptors and a socket for each member; the rest is for the program.
		const perMember, spare = 4, 64
		var limit unix.Rlimit
		_ = unix.Getrlimit(unix.RLIMIT_NOFILE, &limit)
		reason = fmt.Sprintf("it may open only %d files, too few for %d processes on one host: raise `ulimit -n` to %d or more",
			limit.Cur, len(in.members), max(uint64(perMember*len(in.members)), limit.Cur)+spare)
	}
	return &MemberError{in.members[index], reason}
}

// The handshake, in which neither side reveals the token:
//
//	hub:   challenge
//	spoke: challenge, index, proof over both challenges and the index
//	hub:   its own proof over the same, or a single byte to refuse
const (
	challengeSize = 16
	claimSize     = challengeSize + 4
	proofSize     = sha256.Size
)

var errStranger = errors.New("it and the first process on its host differ in the job's token or in who runs there")

func newChallenge() []byte {
	challenge := make([]byte, challengeSize)
	_, _ = rand.Read(challenge)
	return challenge
}

func (in invitation) proof(role string, challenge, claim []byte) []byte {
	mac := hmac.New(sha256.New, in.token[:])
	fmt.Fprintf(mac, "weft host %s %q %v %x %x", role, in.id, in.members, challenge, claim)
	return mac.Sum(nil)
}

// admit is the hub's side of the handshake. It returns the spoke's index.
func (in invitation) admit(conn *net.UnixConn) (int, error) {
	challenge := newChallenge()
	if _, err := conn.Write(challenge); err != nil {
		return 0, err
	}
	// Read discards the rest of a longer packet, and any descriptors.
	answer := make([]byte, claimSize+proofSize+1)
	n, err := conn.Read(answer)
	if err != nil {
		return 0, err
	}
	claim, index := answer[:claimSize], int(binary.NativeEndian.Uint32(answer[challengeSize:]))
	if n < claimSize || !hmac.Equal(answer[claimSize:n], in.proof("spoke", challenge, claim)) || index == 0 || index >= len(in.members) {
		_, _ = conn.Write([]byte{0})
		return 0, errStranger
	}
	_, err = conn.Write(in.proof("hub", challenge, claim))
	return index, err
}

// enter is the spoke's side of the handshake.
func (in invitation) enter(conn *net.UnixConn, index int) error {
	challenge := make([]byte, challengeSize)
	if _, err := conn.Read(challenge); err != nil {
		return err
	}
	claim := binary.NativeEndian.AppendUint32(newChallenge(), uint32(index))
	if _, err := conn.Write(append(claim, in.proof("spoke", challenge, claim)...)); err != nil {
		return err
	}
	answer := make([]byte, proofSize)
	n, _, err := link{conn}.read(answer, nil)
	if err == nil && !hmac.Equal(answer[:n], in.proof("hub", challenge, claim)) {
		return errStranger
	}
	return err
}
