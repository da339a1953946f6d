package weft

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weft-hpc/weft/internal/config"
	"github.com/weft-hpc/weft/progress"
)

func TestEachOptionChangesItsSettingAlone(t *testing.T) {
	for option, change := range map[Option]func(*config.Settings){
		{}:                              func(*config.Settings) {},
		WithSetting("WEFT_PORT", "2"):   func(s *config.Settings) { s.Port = 2 },
		WithNetwork("ud"):               func(s *config.Settings) { s.Network = config.NetworkUD },
		WithCMA(true):                   func(*config.Settings) {},
		WithCMA(false):                  func(s *config.Settings) { s.CMA = false },
		WithProgress(progress.Adaptive): func(*config.Settings) {},
		WithProgress(progress.Caller):   func(s *config.Settings) { s.Progress = config.ProgressCaller },
		WithProgress(progress.Helper):   func(s *config.Settings) { s.Progress = config.ProgressHelper },
		WithProgress(progress.Ghost):    func(s *config.Settings) { s.Progress = config.ProgressGhost },
		WithOffload("software"):         func(s *config.Settings) { s.Offload = config.OffloadSoftware },
		WithGhosts(2):                   func(s *config.Settings) { s.Ghosts = 2 },
		WithCheck(true):                 func(s *config.Settings) { s.Check = true },
		WithStall(0):                    func(s *config.Settings) { s.Stall = 0 },
		WithStall(90 * time.Second):     func(s *config.Settings) { s.Stall = 90 * time.Second },
		WithStall(time.Microsecond):     func(s *config.Settings) { s.Stall = time.Microsecond },
		WithTrace("Traces"):             func(s *config.Settings) { s.Trace = "Traces" },
	} {
		got, want := config.Default(), config.Default()
		change(&want)
		require.NoError(t, option.apply(&got))
		require.Equal(t, want, got, "%v", option)
	}
}

func TestBadOptionIsRefusedByName(t *testing.T) {
	for _, option := range []Option{
		WithSetting("WEFT_NET", "tcp"), WithNetwork("ib"), WithProgress(progress.Ghost + 1), WithGhosts(-1), WithStall(-time.Second),
	} {
		_, err := Init(option)
		require.ErrorIs(t, err, ErrInvalid)
		require.ErrorContains(t, err, option.name)
	}
}
