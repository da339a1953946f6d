//go:build rdma

package offload

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func init() {
	executor.open = func() (*Device, error) { return OpenSoftware(Options{}) }
	executor.slow = true
}

func TestMLX5PassesItsSelfTestOrSaysWhyNot(t *testing.T) {
	d, err := OpenMLX5(Options{})
	if err != nil {
		require.ErrorContains(t, err, "not driven by mlx5")
		return
	}
	require.NoError(t, d.Close())
}

func TestUnknownDeviceIsNamed(t *testing.T) {
	_, err := OpenSoftware(Options{Device: "absent0"})
	require.ErrorContains(t, err, "absent0")
}
