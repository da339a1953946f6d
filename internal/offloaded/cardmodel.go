//go:build cardmodel

package offloaded

import (
	"github.com/weft-hpc/weft/internal/config"
	"github.com/weft-hpc/weft/offload"
	"github.com/weft-hpc/weft/offload/cardmodel"
)

// With this tag, WEFT_OFFLOAD=mlx5 drives a model of the card, so that any test can run on it.
func init() {
	openers[config.OffloadMLX5] = func(offload.Options) (*offload.Device, error) {
		return offload.OpenDEVX(cardmodel.New(cardmodel.Options{}))
	}
}
