package bench

import (
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestParseSize(t *testing.T) {
	for text, want := range map[string]int{
		"0": 0, "8": 8, "1001": 1001, "57B": 57, "64k": 64 << 10, "64K": 64 << 10, "64KiB": 64 << 10,
		"64 kB": 64 << 10, "4MiB": 4 << 20, "1g": 1 << 30, "2147483647": 1<<31 - 1,
	} {
		got, err := ParseSize(text)
		require.NoError(t, err, text)
		assert.Equal(t, want, got, text)
	}
	for _, text := range []string{"", "k", "-8", "1.5k", "8x", "8k8", "0x10"} {
		_, err := ParseSize(text)
		assert.ErrorContains(t, err, "is not a size", text)
	}
	for _, text := range []string{"2g", "2147483648", "9007199254740992k", "99999999999999999999"} {
		_, err := ParseSize(text)
		assert.ErrorContains(t, err, "too large", text)
	}
}

func FuzzParseRow(f *testing.F) {
	for _, seed := range []string{"put/8", "allreduce/64KiB", "put/", "/", "put/8/8", "put/2g"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		r, err := parseRow(text)
		if err != nil {
			return
		}
		require.True(t, 0 <= r.bytes && r.bytes <= maxSize)
		again, err := parseRow(r.name + "/" + strconv.Itoa(r.bytes))
		require.NoError(t, err)
		require.Equal(t, r.bytes, again.bytes)
	})
}

func TestPlanSweepsBareOperations(t *testing.T) {
	options := DefaultOptions()
	options.Min, options.Max = 0, 5
	p, err := NewPlan([]string{"put-bytes", "barrier", "get/1k"}, options)
	require.NoError(t, err)
	var rows []string
	for _, r := range p.rows {
		rows = append(rows, r.text)
	}
	assert.Equal(t, []string{"put-bytes/0", "put-bytes/1", "put-bytes/2", "put-bytes/4", "barrier/0", "get/1k"}, rows)
}

func TestBadPlansAreExplained(t *testing.T) {
	for arg, want := range map[string]string{
		"pingpog/8": "--list", "pingpog": "--list", "put/": "not a size", "put/8x": "row put/8x", "-n": "flags come first",
	} {
		_, err := NewPlan([]string{"get/8", arg}, DefaultOptions())
		assert.ErrorContains(t, err, want, arg)
	}
	for want, options := range map[string]Options{
		"--count": {Batch: 1}, "--batch": {Count: 1}, "--min": {Count: 1, Batch: 1, Min: 16, Max: 8},
	} {
		_, err := NewPlan(nil, options)
		assert.ErrorContains(t, err, want)
	}
}

func TestProgressNamesTheRunningRow(t *testing.T) {
	options := DefaultOptions()
	options.Max = 16
	p, err := NewPlan([]string{"put"}, options)
	require.NoError(t, err)
	var out, terminal strings.Builder
	progress := p.ShowProgress(&out, &terminal)
	lines := []string{"goos: linux\nranks: 2\n", "BenchmarkPut/bytes=8 1 1 ns/op\n", "BenchmarkPut/bytes=16 1 1 ns/op\n"}
	for _, line := range lines {
		_, err := progress.Write([]byte(line))
		require.NoError(t, err)
	}
	assert.Equal(t, strings.Join(lines, ""), out.String())
	assert.Equal(t, []string{"[1/2] put/8\r", "[1/2] put/8\r", "[2/2] put/16\r", ""}, strings.Split(terminal.String(), eraseLine))
}
