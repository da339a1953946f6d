package pmi

import (
	"bufio"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// maxChunk bounds one stored value. Slurm advertises 1,024 bytes, but takes a whole request
	// with one read of that size.
	maxChunk = 512

	// continued ends every chunk of a value but the last, and final that one. Neither is in the
	// alphabet of the encoding, and final keeps an empty value from being an empty field.
	continued, final = "+", "."
)

// encoding has neither spaces nor "=", which launchers take as separators.
var encoding = base64.RawURLEncoding

// Client is a process's connection to its launcher. Any goroutine may use it.
type Client struct {
	timeout time.Duration
	store   string
	chunk   int

	mu      sync.Mutex // requests and replies alternate strictly
	conn    *os.File
	replies *bufio.Reader
	broken  error // set once a reply is lost, as later ones would be out of step
}

// Connect takes over fd, the socket inherited from the launcher, hides it from children and greets
// the launcher. Each later request waits at most timeout, or for ever if that is zero.
func Connect(fd int, timeout time.Duration) (*Client, error) {
	if _, err := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_TYPE); err != nil {
		return nil, fmt.Errorf("%s=%d is not the launcher's socket (%w): a wrapper must leave that descriptor open", FDVariable, fd, err)
	}
	unix.CloseOnExec(fd)
	if err := unix.SetNonblock(fd, true); err != nil {
		return nil, fmt.Errorf("%s=%d: %w", FDVariable, fd, err)
	}
	c := &Client{timeout: timeout, conn: os.NewFile(uintptr(fd), FDVariable)}
	c.replies = newReader(c.conn)
	if err := c.greet(); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

func (c *Client) greet() error {
	// Slurm scans this line for exactly these fields in this order.
	if _, err := c.call("cmd=init pmi_version=1 pmi_subversion=1", "response_to_init"); err != nil {
		return err
	}
	maxes, err := c.call("cmd=get_maxes", "maxes")
	if err != nil {
		return err
	}
	longest, err := strconv.Atoi(maxes["vallen_max"])
	if err != nil || longest < 16 {
		return fmt.Errorf("the launcher's limit on values, %q, is unusable", maxes["vallen_max"])
	}
	c.chunk = min(longest-1, maxChunk) - len(final) // the limit counts C's terminator
	name, err := c.call("cmd=get_my_kvsname", "my_kvsname")
	c.store = name["kvsname"]
	return err
}

// Put stores a value of any length under a key of at most 48 letters, digits and hyphens. Put each
// key once. Nobody, not even this process, may Get it before the next Barrier.
func (c *Client) Put(key string, value []byte) error {
	rest := encoding.EncodeToString(value)
	for i := 0; ; i++ {
		n, mark := c.chunk, continued
		if len(rest) <= n {
			n, mark = len(rest), final
		}
		request := fmt.Sprintf("cmd=put kvsname=%s key=%s-%d value=%s%s", c.store, key, i, rest[:n], mark)
		if _, err := c.call(request, "put_result"); err != nil || mark == final {
			return err
		}
		rest = rest[n:]
	}
}

// Get fetches what some process Put before the last Barrier.
func (c *Client) Get(key string) ([]byte, error) {
	var encoded strings.Builder
	for i := 0; ; i++ {
		reply, err := c.call(fmt.Sprintf("cmd=get kvsname=%s key=%s-%d", c.store, key, i), "get_result")
		if err != nil {
			return nil, err
		}
		chunk, more := strings.CutSuffix(reply["value"], continued)
		chunk, last := strings.CutSuffix(chunk, final)
		if more == last {
			return nil, fmt.Errorf("the launcher cut the value of %s short", key)
		}
		encoded.WriteString(chunk)
		if last {
			return encoding.DecodeString(encoded.String())
		}
	}
}

// Barrier returns when every process has called it. Running out of time gives
// os.ErrDeadlineExceeded.
func (c *Client) Barrier() error {
	_, err := c.call("cmd=barrier_in", "barrier_out")
	return err
}

// Finalize tells the launcher that this process leaves in order, and closes the connection. Our own
// Server also learns whether the process has failed; other launchers are told no more than PMI has.
func (c *Client) Finalize(failed bool) error {
	request := "cmd=finalize"
	if failed && c.store == ownStore {
		request += " failed=1"
	}
	if _, err := c.call(request, "finalize_ack"); err != nil {
		// On a close without a finalize, Hydra would kill this process before it could say why.
		// The descriptor goes at exit, or with the Client.
		return err
	}
	c.Close()
	return nil
}

// Close drops the connection. Without Finalize, most launchers take that as a crash and end the job.
func (c *Client) Close() { c.conn.Close() }

func (c *Client) call(request, want string) (message, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.broken != nil {
		return nil, c.broken
	}
	reply, err := c.exchange(request)
	switch {
	case errors.Is(err, io.EOF):
		c.broken = errors.New("the launcher closed the PMI connection")
	case err != nil:
		c.broken = fmt.Errorf("waiting for the launcher's %s: %w", want, err)
	case reply["cmd"] != want:
		c.broken = fmt.Errorf("the launcher answered %q where %s was due", reply["cmd"], want)
	default:
		return reply, reply.refusal()
	}
	return nil, c.broken
}

func (c *Client) exchange(request string) (message, error) {
	if c.timeout > 0 {
		if err := c.conn.SetDeadline(time.Now().Add(c.timeout)); err != nil {
			return nil, err
		}
	}
	// One write, since Slurm takes whatever one read returns as the whole request.
	if _, err := c.conn.WriteString(request + "\n"); err != nil {
		return nil, err
	}
	return readMessage(c.replies)
}
