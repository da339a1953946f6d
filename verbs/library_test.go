package verbs

import (
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestMissingLibrary(t *testing.T) {
	_, err := load("libibverbs-absent.so.1")
	require.ErrorIs(t, err, ErrUnavailable)
	require.ErrorContains(t, err, "install")
}

func TestOpenUnknownDevice(t *testing.T) {
	_, err := Open("absent_0")
	if _, unavailable := library(); unavailable != nil {
		require.ErrorIs(t, err, ErrUnavailable)
	} else {
		require.ErrorIs(t, err, ErrNoDevice)
	}
}

func TestErrorNamesCallAndCure(t *testing.T) {
	err := verb("ibv_modify_qp").failure(syscall.ETIMEDOUT)
	require.ErrorIs(t, err, syscall.ETIMEDOUT)
	require.Regexp(t, "^verbs: ibv_modify_qp: connection timed out: .*GID", err.Error())

	failed := Completion{Status: RetriesExceeded}
	require.ErrorIs(t, failed.Err(), RetriesExceeded)
	require.EqualError(t, Status(99), "unknown (99)")
}

// The delays are those of the InfiniBand specification's tables.
func TestTimerCodes(t *testing.T) {
	const µs = time.Microsecond
	for delay, code := range map[time.Duration]uint8{
		0: 1, 10 * µs: 1, 20 * µs: 2, 30 * µs: 3, 40 * µs: 4, 41 * µs: 5, 60 * µs: 5, 640 * µs: 12, 960 * µs: 13,
		10_240 * µs: 20, 491_520 * µs: 31, time.Hour: 31,
	} {
		require.Equal(t, code, rnrCode(delay), delay)
	}
	for timeout, code := range map[time.Duration]uint8{
		1: 1, 67 * time.Millisecond: 14, 68 * time.Millisecond: 15, 24 * time.Hour: 31,
	} {
		require.Equal(t, code, timeoutCode(timeout), timeout)
	}
}
