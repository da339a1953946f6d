package main

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestDoctorExitsByWhatItFinds(t *testing.T) {
	for _, c := range []struct {
		setting, want string
		status        int
	}{
		{"WEFT_INTERFACE=lo", "tcp at [127.0.0.1", 0},
		{"WEFT_INTERFACE=absent", "WEFT_INTERFACE=absent matches no", 1},
		{"WEFT_CMA=perhaps", "WEFT_CMA", 1},
	} {
		cmd := weftCommand(t, "doctor")
		cmd.Env = append(cmd.Environ(), "WEFT_NETWORK=tcp", c.setting)
		stdout, _, status := finish(t, cmd)
		require.Contains(t, stdout, c.want)
		require.Equal(t, c.status, status, stdout)
	}
	_, stderr, status := finish(t, weftCommand(t, "doctor", "everything"))
	require.Equal(t, exitUsage, status)
	require.Contains(t, stderr, doctorUsage)
}
