package main

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestBenchStartsAJobOrJoinsOne(t *testing.T) {
	rows := []string{"--batch", "10us", "pingpong/8", "allreduce/64k"}
	for _, start := range [][]string{{"bench"}, {"bench", "-n", "3", "--hosts", "2"}, {"run", "-n", "2", os.Args[0], "bench"}} {
		stdout, stderr, status := finish(t, weftCommand(t, append(start, rows...)...))
		assert.Zero(t, status, stderr)
		assert.Regexp(t, `^pingpong/8 \d+\.\d\nallreduce/64k \d+\.\d\n$`, stdout, start)
	}
}

func TestBenchPassesItsOptionsToTheRanks(t *testing.T) {
	stdout, stderr, status := finish(t, weftCommand(t, "bench", "-n", "3", "--batch", "10us", "--min", "1k", "--max", "3k", "--count", "2", "put"))
	assert.Zero(t, status, stderr)
	assert.Regexp(t, `ranks: 3\n(BenchmarkPut/bytes=1024 .*\nBenchmarkPut/bytes=2048 .*\n){2}$`, stdout)
}

func TestBenchExplainsMistakes(t *testing.T) {
	for want, args := range map[string][]string{
		`no operation "pinpong"`: {"bench", "pinpong/8"},
		"is not a size":          {"bench", "--max", "big"},
		"-n must be at least 2":  {"bench", "-n", "1"},
		"hosts, not 3":           {"bench", "--hosts", "3"},
		"a launcher started":     {"run", "-n", "2", os.Args[0], "bench", "-n", "4"},
	} {
		_, stderr, status := finish(t, weftCommand(t, args...))
		assert.NotZero(t, status, args)
		assert.Contains(t, stderr, want)
	}
}
