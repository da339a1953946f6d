package main

import (
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestPrintsTables(t *testing.T) {
	for args, want := range map[string]string{
		"-ranks 64,128": `(?m)^\| Allreduce \| 8 \| [\d.]+ µs \(\d+\), two-level \| .* \|$`,
		"-ranks 64 -ud -collective alltoall -bytes 8,512":            `(?s)\| Alltoall \| 8 \| [^|]*, lanes \|.*\| 512 \| [^|]*, direct \|`,
		"-ranks 64 -compare -ordered -collective allreduce -bytes 8": `\| unsuited \| .*\*\*[\d.]+ µs \(1\)\*\*`,
	} {
		var out strings.Builder
		require.NoError(t, run(strings.Fields(args), &out))
		assert.Regexp(t, want, out.String())
	}
}

func TestRejectsBadArguments(t *testing.T) {
	for args, want := range map[string]string{
		"-ranks 33": "multiple of -per-host", "-per-host 0": "multiple of -per-host", "-bytes 3": "multiple of 8",
		"-ranks x": "invalid", "-collective sum": "use one of", "bcast": "unexpected argument",
	} {
		assert.ErrorContains(t, run(strings.Fields(args), io.Discard), want)
	}
}
