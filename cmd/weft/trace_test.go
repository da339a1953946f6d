package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestTrace(t *testing.T) {
	directory := filepath.Join(t.TempDir(), "a trace")
	weft := func(status int, args ...string) string {
		t.Helper()
		cmd := weftCommand(t, args...)
		cmd.Env = append(os.Environ(), "WEFT_TRACE="+directory)
		stdout, stderr, got := finish(t, cmd)
		require.Equal(t, status, got, stderr)
		return stdout + stderr
	}
	require.Contains(t, weft(1, "trace", directory), "no such file")
	require.Contains(t, weft(1, "trace", t.TempDir()), "holds no trace")
	require.Contains(t, weft(exitUsage, "trace"), "name one directory")

	weft(0, "run", "-n", "3", testBinary(t), "program", "sum")
	weft(0, "run", "-n", "2", testBinary(t), "program", "sum")
	require.Contains(t, weft(0, "trace", directory), "2 of 2 processes")
	timeline, err := os.ReadFile(filepath.Join(directory, "timeline.json"))
	require.NoError(t, err)
	require.True(t, json.Valid(timeline))
	require.Contains(t, string(timeline), "Allreduce")

	older := regexp.MustCompile(`\njob "(\w+)".* 3 of 3 processes`).FindStringSubmatch(weft(0, "trace", "--list", directory))
	require.NotNil(t, older)
	require.Contains(t, weft(0, "trace", "--job", older[1], directory, "-o", "-"), "rank 2 on ")
	require.Contains(t, weft(1, "trace", "--job", "other", directory), "see --list")
	require.Contains(t, weft(1, "trace", "-o", "/dev/full", directory), "no space left")
}
