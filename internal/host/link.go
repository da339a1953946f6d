package host

import (
	"encoding/binary"
	"errors"
	"io"
	"net"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// A record is what one member shares in one round.
type record struct {
	data        []byte
	descriptors []int
}

// A packet is a kind and then either records (each a 16-bit length, a count of descriptors and the data)
// or a failure (a 64-bit process number and the reason).
const (
	kindRecords = iota + 1
	kindFailure

	recordHeader  = 3
	failureHeader = 8
	maxRecord     = 1000
	// maxBatch records fit the default socket buffer, and their descriptors the kernel's SCM_MAX_FD of 253.
	maxBatch = 48
)

var errMalformed = errors.New("it sent a malformed packet: run the same build of the program on every rank")

const reasonGone = "it exited or was killed"

// A link is an authenticated connection between the hub and a spoke.
type link struct{ *net.UnixConn }

// send gives up at the deadline. A peer that has gone is no error: receiving tells why it went.
func (l link) send(records []record, deadline time.Time) error {
	packet, descriptors := encodeRecords(records)
	var rights []byte
	if len(descriptors) > 0 {
		rights = unix.UnixRights(descriptors...)
	}
	_ = l.SetWriteDeadline(deadline)
	for {
		_, _, err := l.WriteMsgUnix(packet, rights, nil)
		switch {
		case isHangUp(err):
			return nil
		case !errors.Is(err, unix.ETOOMANYREFS) || time.Now().After(deadline):
			return err
		}
		// The limit on open files also bounds a user's descriptors in flight: let the spokes catch up.
		time.Sleep(time.Millisecond)
	}
}

func (l link) sendFailure(failure *MemberError) {
	_ = l.SetWriteDeadline(time.Now().Add(time.Second))
	_, _ = l.Write(encodeFailure(failure))
}

func isHangUp(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, unix.EPIPE) || errors.Is(err, unix.ECONNRESET)
}

// receive returns the next packet's records, at most limit of them, whose descriptors the caller owns.
// A failure that the peer reports is a *MemberError.
func (l link) receive(limit int) ([]record, error) {
	packet := make([]byte, 1+failureHeader+limit*(recordHeader+maxRecord))
	n, descriptors, err := l.read(packet, make([]byte, unix.CmsgSpace(4*limit*descriptorsOf(0))))
	var records []record
	if err == nil {
		records, err = decodePacket(packet[:n], descriptors)
	}
	if err == nil && len(records) > limit {
		err = errMalformed
	}
	if err != nil {
		_ = closeAll(descriptors)
		return nil, err
	}
	return records, nil
}

// read returns the descriptors that arrived, even with an error. Package net makes them close on exec.
func (l link) read(packet, control []byte) (n int, descriptors []int, err error) {
	n, controlBytes, flags, _, err := l.ReadMsgUnix(packet, control)
	if errors.Is(err, unix.ECONNRESET) { // It is reported once, ahead of the peer's last packets.
		n, controlBytes, flags, _, err = l.ReadMsgUnix(packet, control)
	}
	if err != nil {
		return 0, nil, err
	}
	messages, err := unix.ParseSocketControlMessage(control[:controlBytes])
	if len(messages) > 0 {
		descriptors, err = unix.ParseUnixRights(&messages[0])
	}
	if flags&unix.MSG_CTRUNC != 0 {
		err = os.NewSyscallError("recvmsg", unix.EMFILE)
	}
	return n, descriptors, err
}

func encodeRecords(records []record) (packet []byte, descriptors []int) {
	packet = []byte{kindRecords}
	for _, r := range records {
		packet = binary.NativeEndian.AppendUint16(packet, uint16(len(r.data)))
		packet = append(append(packet, byte(len(r.descriptors))), r.data...)
		descriptors = append(descriptors, r.descriptors...)
	}
	return packet, descriptors
}

func encodeFailure(failure *MemberError) []byte {
	packet := binary.NativeEndian.AppendUint64([]byte{kindFailure}, uint64(failure.Process))
	return append(packet, clip(failure.Reason)...)
}

// clip makes text fit a record.
func clip(text string) []byte {
	return []byte(text[:min(len(text), maxRecord)])
}

// decodePacket returns at least one record, or an error.
func decodePacket(packet []byte, descriptors []int) ([]record, error) {
	if len(packet) > failureHeader && packet[0] == kindFailure {
		return nil, &MemberError{int(binary.NativeEndian.Uint64(packet[1:])), string(packet[1+failureHeader:])}
	}
	if len(packet) <= recordHeader || packet[0] != kindRecords {
		return nil, errMalformed
	}
	var records []record
	for packet = packet[1:]; len(packet) >= recordHeader; {
		end, count := recordHeader+int(binary.NativeEndian.Uint16(packet)), int(packet[2])
		if end > min(len(packet), recordHeader+maxRecord) || count > len(descriptors) {
			return nil, errMalformed
		}
		records = append(records, record{packet[recordHeader:end], descriptors[:count]})
		packet, descriptors = packet[end:], descriptors[count:]
	}
	if len(packet) > 0 || len(descriptors) > 0 {
		return nil, errMalformed
	}
	return records, nil
}
