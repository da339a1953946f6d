package mlx5

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft-hpc/weft/csrc"
)

func TestUnusableLibrariesSayWhatToInstall(t *testing.T) {
	for name, cure := range map[string]string{"libabsent.so.1": "ibverbs-providers", "libc.so.6": "lacks mlx5dv_is_supported"} {
		_, err := open(name, nil, nil)
		if errors.Is(err, csrc.ErrNoCgo) {
			cure = "CGO_ENABLED=1"
		}
		require.ErrorContains(t, err, cure)
	}
}
