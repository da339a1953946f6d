package main

import (
	"bytes"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft-hpc/weft/verbs"
)

const sample = "0007:000011:abcdef:00000000000000000000ffffc0000201\x00"

func TestAddress(t *testing.T) {
	want := address{7, 0x11, 0xabcdef, verbs.GID{10: 0xff, 0xff, 192, 0, 2, 1}}
	require.Equal(t, sample, string(want.encode()))
	got, err := readAddress(strings.NewReader(sample))
	require.NoError(t, err)
	require.Equal(t, want, got)
}

func FuzzReadAddress(f *testing.F) {
	f.Add(sample)
	f.Add(strings.Repeat("0:", len(sample)))
	f.Fuzz(func(t *testing.T, text string) {
		if a, err := readAddress(strings.NewReader(text)); err == nil {
			again, err := readAddress(bytes.NewReader(a.encode()))
			require.NoError(t, err)
			require.Equal(t, a, again)
		}
	})
}
