package boot

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"time"
)

// The rendezvous's wire format. Until a caller has proved the token, every message has a fixed size:
//
//	hub:    banner, nonce
//	caller: nonce, rank, size, proof of all so far
//	hub:    proof of the same, or zeros to refuse
//
// After that both sides send frames: a 32-bit length and that many bytes.
const (
	banner         = "weft/rv1"
	nonceBytes     = 16
	challengeBytes = len(banner) + nonceBytes
	claimBytes     = nonceBytes + 4 + 4

	handshakeTimeout = 10 * time.Second
	maxFrame         = 2 * maxCard // an outcome, with room to spare
)

var (
	errWrongToken = errors.New("WEFT_TOKEN differs from rank 0's, or another job is using this address")
	errNotWeft    = errors.New("something other than Weft listens there: choose another port")
)

// challenge is the hub's side of the handshake. It returns the place that the caller claims.
func challenge(conn io.ReadWriter, token string) (rank, size int, err error) {
	transcript := make([]byte, challengeBytes+claimBytes+sha256.Size)
	rand.Read(transcript[copy(transcript, banner):challengeBytes])
	if _, err := conn.Write(transcript[:challengeBytes]); err != nil {
		return 0, 0, err
	}
	if _, err := io.ReadFull(conn, transcript[challengeBytes:]); err != nil {
		return 0, 0, err
	}
	transcript, proof := transcript[:challengeBytes+claimBytes], transcript[challengeBytes+claimBytes:]
	if want := sign(token, "caller", transcript); !hmac.Equal(proof, want[:]) {
		_, _ = conn.Write(make([]byte, sha256.Size)) // a courtesy
		return 0, 0, errWrongToken
	}
	answer := sign(token, "hub", transcript)
	_, err = conn.Write(answer[:])
	claim := transcript[challengeBytes+nonceBytes:]
	return int(binary.BigEndian.Uint32(claim)), int(binary.BigEndian.Uint32(claim[4:])), err
}

// respond is the caller's side of the handshake.
func respond(conn io.ReadWriter, token string, rank, size int) error {
	transcript := make([]byte, challengeBytes+nonceBytes)
	if _, err := io.ReadFull(conn, transcript[:challengeBytes]); err != nil {
		return err
	}
	if string(transcript[:len(banner)]) != banner {
		return errNotWeft
	}
	rand.Read(transcript[challengeBytes:])
	transcript = binary.BigEndian.AppendUint32(transcript, uint32(rank))
	transcript = binary.BigEndian.AppendUint32(transcript, uint32(size))
	proof, want := sign(token, "caller", transcript), sign(token, "hub", transcript)
	if _, err := conn.Write(append(transcript[challengeBytes:], proof[:]...)); err != nil {
		return err
	}
	if _, err := io.ReadFull(conn, proof[:]); err != nil {
		return err
	}
	if !hmac.Equal(proof[:], want[:]) {
		return errWrongToken
	}
	return nil
}

func appendFrame(b, payload []byte) []byte {
	return append(binary.BigEndian.AppendUint32(b, uint32(len(payload))), payload...)
}

func readFrame(r io.Reader, limit int) ([]byte, error) {
	var header [4]byte
	if _, err := io.ReadFull(r, header[:]); err != nil {
		return nil, err
	}
	length := int(binary.BigEndian.Uint32(header[:]))
	if length > limit {
		return nil, fmt.Errorf("a frame of %d bytes is over the limit of %d", length, limit)
	}
	payload := make([]byte, length)
	_, err := io.ReadFull(r, payload)
	return payload, err
}
