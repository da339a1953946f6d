//go:build rdma

package doctor

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft-hpc/weft/internal/config"
)

func TestDeviceIsFoundAndChosen(t *testing.T) {
	report := Examine(config.Default(), Options{Counters: true})
	require.True(t, report.Healthy(), "%s", report)
	for _, want := range []string{`active, MTU \d+`, `GID \d+: `, `\w+ = \d+`, `ok +network +rc on \S+ port \d+, GID \d+`} {
		require.Regexp(t, want, report.String())
	}
}
