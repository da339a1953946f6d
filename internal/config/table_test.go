package config

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestDefault(t *testing.T) {
	require.Equal(t, Settings{
		Network: NetworkAuto, CMA: true, Progress: ProgressAdaptive, Offload: OffloadAuto,
		Stall: time.Minute, GID: -1, RCTimeout: 250 * time.Millisecond, Rank: -1, JoinTimeout: time.Minute,
	}, Default())
}

func TestValuesAsPeopleTypeThem(t *testing.T) {
	for _, c := range []struct {
		name   string
		values []string
		change func(*Settings)
	}{
		{"WEFT_NETWORK", []string{"tcp", " TCP\n"}, func(s *Settings) { s.Network = NetworkTCP }},
		{"WEFT_CMA", []string{"off", "0", "False", "no"}, func(s *Settings) { s.CMA = false }},
		{"WEFT_CMA", []string{"", "auto", "ON", "1"}, func(*Settings) {}},
		{"WEFT_PROGRESS", []string{"Ghost"}, func(s *Settings) { s.Progress = ProgressGhost }},
		{"WEFT_OFFLOAD", []string{"off", "0", "false"}, func(s *Settings) { s.Offload = OffloadOff }},
		{"WEFT_OFFLOAD", []string{"on"}, func(*Settings) {}},
		{"WEFT_CHECK", []string{"on", "1", "TRUE", "yes"}, func(s *Settings) { s.Check = true }},
		{"WEFT_STALL", []string{"90", "90s", "1.5m", "1m30s", "90 S", "1.5 min"}, func(s *Settings) { s.Stall = 90 * time.Second }},
		{"WEFT_STALL", []string{"1", "1000ms"}, func(s *Settings) { s.Stall = time.Second }},
		{"WEFT_STALL", []string{"0", "off", "never"}, func(s *Settings) { s.Stall = 0 }},
		{"WEFT_TRACE", []string{" My Traces "}, func(s *Settings) { s.Trace = "My Traces" }},
		{"WEFT_TRACE", []string{"off"}, func(*Settings) {}},
		{"WEFT_RC_TIMEOUT", []string{"16ms", "16 MS", "0.016"}, func(s *Settings) { s.RCTimeout = 16 * time.Millisecond }},
		{"WEFT_GID", []string{"0"}, func(s *Settings) { s.GID = 0 }},
		{"WEFT_GID", []string{"auto"}, func(*Settings) {}},
		{"WEFT_DEVICE", []string{"Auto"}, func(*Settings) {}},
		{"WEFT_RENDEZVOUS", []string{"[::1]:29400"}, func(s *Settings) { s.Rendezvous = "[::1]:29400" }},
		{"WEFT_ALGORITHM", []string{"bcast=chain,allreduce=ring", "Bcast = Chain, Allreduce=RING,"}, func(s *Settings) {
			s.Algorithms = map[string]string{"bcast": "chain", "allreduce": "ring"}
		}},
	} {
		want := Default()
		c.change(&want)
		for _, value := range c.values {
			got := Default()
			require.NoError(t, got.Set(c.name, value))
			require.Equal(t, want, got, "%s=%q", c.name, value)
		}
	}
}

func TestBadValuesNameTheValidOnes(t *testing.T) {
	for name, values := range map[string][]string{
		"WEFT_NETWORK":    {"tpc", "off"},
		"WEFT_CMA":        {"maybe"},
		"WEFT_CHECK":      {"auto"},
		"WEFT_GHOSTS":     {"-1", "two", "99999999999999999999"},
		"WEFT_RC_TIMEOUT": {"16", "0", "off"},
		"WEFT_STALL":      {"-1", "soon", "NaN", "1e99"},
		"WEFT_TRACE":      {"1", "on"},
		"WEFT_SIZE":       {"0"},
		"WEFT_PORT":       {"0", "29400"},
		"WEFT_RENDEZVOUS": {"host", ":80", "host:0", "host:65536"},
		"WEFT_ALGORITHM":  {"ring", "bcast=", "bcast=a,bcast=b", "bcast=a allreduce=b"},
	} {
		row, err := find(name)
		require.NoError(t, err)
		for _, value := range values {
			s := Default()
			require.EqualError(t, s.Set(name, value), fmt.Sprintf("%s=%q is not valid; use %s", name, value, row.valid))
			require.Equal(t, Default(), s)
		}
	}
}

func TestFromEnv(t *testing.T) {
	t.Setenv("WEFT_GHOSTS", "2")
	t.Setenv("WEFT_TEST_ANYTHING", "x")
	t.Setenv(JoinedVariable, "x")
	s, err := FromEnv()
	require.NoError(t, err)
	require.Equal(t, 2, s.Ghosts)

	t.Setenv("WEFT_NET", "tcp")
	t.Setenv("WEFT_PROGRESS", "fast")
	_, err = FromEnv()
	require.ErrorContains(t, err, "WEFT_NET is not a setting; the settings are WEFT_NETWORK, WEFT_CMA")
	require.ErrorContains(t, err, "use adaptive, caller, helper or ghost")
}

func TestDocsListEverySetting(t *testing.T) {
	page, err := os.ReadFile("../../docs/settings.md")
	require.NoError(t, err)
	for _, row := range table {
		require.Contains(t, string(page), fmt.Sprintf("\n| `%s` | %s | %s |", row.name, row.valid, row.initial))
	}
	require.Equal(t, len(table), strings.Count(string(page), "\n| `WEFT_"), "the page lists a setting that does not exist")
}

func TestDocsListEveryOption(t *testing.T) {
	page, err := os.ReadFile("../../docs/settings.md")
	require.NoError(t, err)
	source, err := os.ReadFile("../../options.go")
	require.NoError(t, err)
	options := regexp.MustCompile(`// (With\w+) sets (WEFT_\w+)`).FindAllSubmatch(source, -1)
	require.NotEmpty(t, options)
	for _, option := range options {
		require.Regexp(t, fmt.Sprintf("`%s` .* `%s` ", option[2], option[1]), string(page))
	}
}

func FuzzSet(f *testing.F) {
	for i, value := range []string{"tcp", "off", "1m", "a=b,c=d", "host:1", "-1"} {
		f.Add(uint8(i), value)
	}
	f.Fuzz(func(t *testing.T, row uint8, value string) {
		s, name := Default(), table[int(row)%len(table)].name
		if s.Set(name, value) == nil {
			require.NoError(t, s.Set(name, ""))
		}
		require.Equal(t, Default(), s)
	})
}
