package verbs

import (
	"errors"
	"fmt"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

var (
	// ErrUnavailable means that libibverbs cannot be used by this binary on this host.
	ErrUnavailable = errors.New("verbs: libibverbs is unavailable")
	// ErrNoDevice means that the host has no such RDMA device.
	ErrNoDevice = errors.New("verbs: no RDMA device")
	// ErrClosed means that an object, or one that it depends on, has been closed.
	ErrClosed = errors.New("verbs: use of a closed object")
	// ErrInvalid means that the package refused an argument before the device saw it.
	ErrInvalid = errors.New("verbs: invalid argument")
)

func invalid(format string, arguments ...any) error {
	return fmt.Errorf("%w: %s", ErrInvalid, fmt.Sprintf(format, arguments...))
}

// Error is the failure of a call into libibverbs. errors.Is matches it with its errno.
type Error struct {
	Call  string // such as "ibv_reg_mr"
	Errno syscall.Errno
	Hint  string // the likely cause and cure, or empty
}

func (e *Error) Error() string {
	text := "verbs: " + e.Call + ": " + e.Errno.Error()
	if e.Hint != "" {
		text += ": " + e.Hint
	}
	return text
}

// Unwrap returns the errno.
func (e *Error) Unwrap() error { return e.Errno }

func (v verb) failure(code syscall.Errno) error {
	if code == 0 {
		code = syscall.EIO // a provider that failed without saying why
	}
	return &Error{Call: string(v), Errno: code, Hint: v.hint(code)}
}

func (v verb) hint(code syscall.Errno) string {
	switch v {
	case "ibv_open_device":
		return "check that /dev/infiniband is present (in a container, pass it in) and open to this user"
	case "ibv_post_send", "ibv_post_recv", "ibv_post_srq_recv":
		if code == syscall.ENOMEM {
			return "the queue is full: poll its completions, and signal a send at least once in each queue's length"
		}
	case "ibv_reg_mr", "ibv_create_cq", "ibv_create_qp", "ibv_create_srq":
		switch code {
		case syscall.ENOMEM, syscall.EPERM, syscall.EAGAIN:
			return memlockHint()
		case syscall.EFAULT:
			return "the memory is not mapped, or is read-only: that rules out writing, and on older kernels a shared mapping altogether"
		case syscall.EINVAL:
			return "compare the sizes asked for with the device's limits (Context.Attributes)"
		}
	case "ibv_modify_qp", "ibv_create_ah":
		switch code {
		case syscall.ETIMEDOUT, syscall.ENETUNREACH, syscall.EHOSTUNREACH:
			return "the peer's GID is unreachable from the source GID: choose one with a route to it (Context.GIDs)"
		case syscall.EINVAL, syscall.ENODATA, syscall.ENODEV, syscall.ENOENT:
			return "check that the port is active, that the source GID index exists, and that a RoCE address has a GID"
		}
	}
	return ""
}

func memlockHint() string {
	var limit unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_MEMLOCK, &limit) != nil || limit.Cur == unix.RLIM_INFINITY {
		return "the host or the device is out of resources"
	}
	host, _ := os.Hostname()
	return fmt.Sprintf("locked memory on %s is limited to %d KiB: raise it (ulimit -l unlimited, "+
		"memlock in /etc/security/limits.conf, or docker run --ulimit memlock=-1)", host, limit.Cur>>10)
}

// named returns the name of a small enumerated value.
func named[T ~uint32 | ~int](value T, names []string) string {
	if uint(value) < uint(len(names)) && names[value] != "" {
		return names[value]
	}
	return fmt.Sprintf("unknown (%d)", int(value))
}
