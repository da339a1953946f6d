package offloaded

import (
	"github.com/weft-hpc/weft/internal/config"
	"github.com/weft-hpc/weft/offload"
)

// SetMLX5 replaces what WEFT_OFFLOAD=mlx5 opens.
func SetMLX5(open func(offload.Options) (*offload.Device, error)) { openers[config.OffloadMLX5] = open }
