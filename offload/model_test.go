//go:build !rdma

package offload

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft-hpc/weft/offload/cardmodel"
)

func TestDefectiveCardsAreRefused(t *testing.T) {
	for why, defect := range map[string]cardmodel.Options{
		"capability cd":                {NoCrossChannel: true},
		"was not held back":            {IgnoresWait: true},
		"not released: nothing happen": {IgnoresEnable: true},
		"released two":                 {EnablesTwice: true},
	} {
		t.Run(why, func(t *testing.T) {
			t.Parallel()
			_, err := OpenDEVX(cardmodel.New(defect))
			require.ErrorContains(t, err, why)
			require.NotContains(t, err.Error(), "cardmodel", "nothing is misused or left behind")
		})
	}
}

func TestInfiniBandPaths(t *testing.T) {
	d, err := OpenDEVX(cardmodel.New(cardmodel.Options{InfiniBand: true}))
	require.NoError(t, err)
	require.NoError(t, d.Close())
}
