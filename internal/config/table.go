package config

import (
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"strings"
)

// MaxSize bounds the number of processes in a job.
const MaxSize = 1 << 24

// JoinedVariable is no setting: start-up leaves it in the environment for a rank's children.
const JoinedVariable = "WEFT_JOINED"

const (
	prefix     = "WEFT_"
	testPrefix = "WEFT_TEST_"
)

// A setting is one row of the table that drives parsing, defaults, errors and docs/settings.md.
type setting struct {
	name    string
	initial string // the default, as a user would type it; empty for none
	valid   string // the values that it takes, in words
	assign  func(s *Settings, value string) bool
}

var table = []setting{
	define("WEFT_NETWORK", "auto", func(s *Settings) *Network { return &s.Network },
		oneOf(NetworkAuto, NetworkTCP, NetworkRC, NetworkUD, NetworkHybrid)),
	define("WEFT_CMA", "auto", func(s *Settings) *bool { return &s.CMA }, autoOrOff),
	define("WEFT_PROGRESS", "adaptive", func(s *Settings) *Progress { return &s.Progress },
		oneOf(ProgressAdaptive, ProgressCaller, ProgressHelper, ProgressGhost)),
	define("WEFT_OFFLOAD", "auto", func(s *Settings) *Offload { return &s.Offload },
		oneOf(OffloadAuto, OffloadOff, OffloadSoftware, OffloadMLX5)),
	define("WEFT_GHOSTS", "0", func(s *Settings) *int { return &s.Ghosts }, number(0, MaxSize-1, 0)),
	define("WEFT_ALGORITHM", "", func(s *Settings) *map[string]string { return &s.Algorithms }, algorithms),
	define("WEFT_CHECK", "off", func(s *Settings) *bool { return &s.Check }, onOrOff),
	define("WEFT_STALL", "60s", func(s *Settings) *duration { return &s.Stall }, period),
	define("WEFT_TRACE", "", func(s *Settings) *string { return &s.Trace }, directory),
	define("WEFT_INTERFACE", "", func(s *Settings) *string { return &s.Interface }, name("an interface's name or address")),
	define("WEFT_DEVICE", "", func(s *Settings) *string { return &s.Device }, name("an RDMA device's name")),
	define("WEFT_PORT", "", func(s *Settings) *int { return &s.Port }, orAuto(number(1, math.MaxUint8, 0))),
	define("WEFT_GID", "", func(s *Settings) *int { return &s.GID }, orAuto(number(0, math.MaxUint8, -1))),
	define("WEFT_RC_TIMEOUT", "250ms", func(s *Settings) *duration { return &s.RCTimeout }, shortPeriod),
	define("WEFT_HOST", "", func(s *Settings) *string { return &s.Host }, text("any label")),
	define("WEFT_RANK", "", func(s *Settings) *int { return &s.Rank }, number(0, MaxSize-1, -1)),
	define("WEFT_SIZE", "", func(s *Settings) *int { return &s.Size }, number(1, MaxSize, 0)),
	define("WEFT_RENDEZVOUS", "", func(s *Settings) *string { return &s.Rendezvous }, hostPort),
	define("WEFT_TOKEN", "", func(s *Settings) *string { return &s.Token }, text("any secret")),
	define("WEFT_JOIN_TIMEOUT", "60s", func(s *Settings) *duration { return &s.JoinTimeout }, period),
}

func define[T any](name, initial string, field func(*Settings) *T, form syntax[T]) setting {
	return setting{name, initial, form.valid, func(s *Settings, value string) bool {
		if value == "" {
			value = initial
		}
		parsed, ok := form.unset, true
		if value != "" {
			parsed, ok = form.parse(value)
		}
		if ok {
			*field(s) = parsed
		}
		return ok
	}}
}

// Default returns the settings of an empty environment.
func Default() Settings {
	var s Settings
	for _, row := range table {
		row.assign(&s, "")
	}
	return s
}

// FromEnv reads the environment over the defaults. The error names every mistyped name and value.
// Names that begin with WEFT_TEST_ belong to test harnesses and are ignored.
func FromEnv() (Settings, error) {
	s := Default()
	var errs []error
	for _, row := range table {
		// Getenv, unlike Environ, tells go test's cache that the result depends on the variable.
		errs = append(errs, s.Set(row.name, os.Getenv(row.name)))
	}
	for _, entry := range os.Environ() {
		name, _, _ := strings.Cut(entry, "=")
		if strings.HasPrefix(name, prefix) && !strings.HasPrefix(name, testPrefix) && name != JoinedVariable {
			_, err := find(name)
			errs = append(errs, err)
		}
	}
	return s, errors.Join(errs...)
}

// Set changes the setting that the environment calls name. An empty value restores the default.
// After an error, s is unchanged.
func (s *Settings) Set(name, value string) error {
	row, err := find(name)
	if err == nil && !row.assign(s, strings.TrimSpace(value)) {
		err = fmt.Errorf("%s=%q is not valid; use %s", name, value, row.valid)
	}
	return err
}

func find(name string) (setting, error) {
	if i := slices.IndexFunc(table, func(row setting) bool { return row.name == name }); i >= 0 {
		return table[i], nil
	}
	names := make([]string, len(table))
	for i, row := range table {
		names[i] = row.name
	}
	return setting{}, fmt.Errorf("%s is not a setting; the settings are %s", name, strings.Join(names, ", "))
}
