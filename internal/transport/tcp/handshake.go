package tcp

import (
	"bytes"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/weft-hpc/weft/internal/transport"
)

// The handshake has three steps of fixed size. Each ends with a seal: an HMAC, keyed by the job's
// token, of all that both ends have said before it.
//
//	dialler's hello:      banner, from, to, attempt, nonce, seal
//	listener's challenge: banner, verdict, nonce, seal
//	dialler's proof:      seal
//
// A hello could be a replay, so only the proof admits the dialler. But its seal lets the listener
// tell a peer from a stranger at once, and wait for that peer's proof however long it takes.
// A refusal is a challenge that ends after its verdict. The banner is the same in every version.
const (
	magic      = "weft/tcp"
	bannerSize = len(magic) + 4
	nonceSize  = 16
	sealSize   = sha256.Size

	helloEnd       = bannerSize + 3*4 + nonceSize + sealSize
	verdictEnd     = helloEnd + bannerSize + 1
	challengeEnd   = verdictEnd + nonceSize + sealSize
	transcriptSize = challengeEnd + sealSize
)

// verdict is a listener's answer to a hello.
type verdict uint8

const (
	welcome verdict = iota
	wrongVersion
	wrongToken
	wrongProcess
	givenUp
	noDescriptors
)

func (v verdict) Error() string {
	switch v {
	case wrongToken:
		return "the process there holds another job's token"
	case wrongProcess:
		return "another process of the job listens there"
	case givenUp:
		return "the peer has given this process up"
	case noDescriptors:
		return "the peer is out of descriptors: " + raiseDescriptors
	default:
		return "the process there refused the connection"
	}
}

var errNotWeft = errors.New("something other than Weft listens there")

// hello is what a dialler claims. Its attempts count up, so that a replay displaces no later one.
type hello struct{ from, to, attempt uint32 }

func banner() []byte { return binary.LittleEndian.AppendUint32([]byte(magic), transport.WireVersion) }

// checkBanner judges the start of b.
func checkBanner(b []byte) error {
	if !bytes.HasPrefix(b, []byte(magic)) {
		return errNotWeft
	}
	if version := binary.LittleEndian.Uint32(b[len(magic):]); version != transport.WireVersion {
		return fmt.Errorf("the peer has wire version %d and this process %d: give all ranks the same build", version, transport.WireVersion)
	}
	return nil
}

func (h hello) encode(token *[32]byte) []byte {
	b := banner()
	for _, field := range []uint32{h.from, h.to, h.attempt} {
		b = binary.LittleEndian.AppendUint32(b, field)
	}
	b = appendNonce(b)
	return append(b, seal(token, b)...)
}

// parseHello judges a whole hello, whose banner is right, on behalf of job.
func parseHello(b []byte, job *transport.Job) (hello, verdict) {
	fields := b[bannerSize:]
	h := hello{binary.LittleEndian.Uint32(fields), binary.LittleEndian.Uint32(fields[4:]), binary.LittleEndian.Uint32(fields[8:])}
	switch {
	case !sealed(&job.Token, b):
		return hello{}, wrongToken
	case int(h.to) != job.Self || int(h.from) >= job.Size || h.from == h.to:
		return hello{}, wrongProcess
	}
	return h, welcome
}

func refusal(v verdict) []byte { return append(banner(), byte(v)) }

func challenge(token *[32]byte, hello []byte) []byte {
	b := appendNonce(append(banner(), byte(welcome)))
	return append(b, seal(token, hello, b)...)
}

func appendNonce(b []byte) []byte {
	var nonce [nonceSize]byte
	rand.Read(nonce[:])
	return append(b, nonce[:]...)
}

// seal signs a transcript. Those of the three steps differ in length, so no seal can serve for another.
func seal(token *[32]byte, transcript ...[]byte) []byte {
	mac := hmac.New(sha256.New, token[:])
	for _, part := range transcript {
		mac.Write(part)
	}
	return mac.Sum(nil)
}

// sealed reports whether a transcript ends with the right seal.
func sealed(token *[32]byte, transcript []byte) bool {
	body := len(transcript) - sealSize
	return hmac.Equal(transcript[body:], seal(token, transcript[:body]))
}
