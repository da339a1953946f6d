package weft

import (
	"strconv"
	"time"

	"github.com/weft-hpc/weft/internal/config"
	"github.com/weft-hpc/weft/progress"
)

// Option changes a setting of [Run] or [Init], overriding its environment variable.
type Option struct{ name, value string }

func (o Option) apply(s *config.Settings) error {
	if o.name == "" {
		return nil
	}
	return s.Set(o.name, o.value)
}

// WithSetting sets any WEFT_ variable for this job, as if it were in the environment.
func WithSetting(name, value string) Option { return Option{name, value} }

// WithNetwork sets WEFT_NETWORK, the transport between hosts: auto, tcp, rc, ud or hybrid.
func WithNetwork(name string) Option { return Option{"WEFT_NETWORK", name} }

// WithCMA sets WEFT_CMA: whether ranks of one host may copy straight between their memories.
func WithCMA(allow bool) Option { return Option{"WEFT_CMA", strconv.FormatBool(allow)} }

// WithProgress sets WEFT_PROGRESS: who moves data while the program computes.
func WithProgress(mode progress.Mode) Option { return Option{"WEFT_PROGRESS", mode.String()} }

// WithOffload sets WEFT_OFFLOAD, the executor of offloaded collectives: auto, off, software or mlx5.
func WithOffload(name string) Option { return Option{"WEFT_OFFLOAD", name} }

// WithGhosts sets WEFT_GHOSTS: how many of each host's processes serve the others.
func WithGhosts(n int) Option { return Option{"WEFT_GHOSTS", strconv.Itoa(n)} }

// WithCheck sets WEFT_CHECK, which holds one-sided transfers back until their flush.
func WithCheck(on bool) Option { return Option{"WEFT_CHECK", strconv.FormatBool(on)} }

// WithStall sets WEFT_STALL: how long a wait may last before it is reported. Zero means for ever.
func WithStall(d time.Duration) Option { return Option{"WEFT_STALL", d.String()} }

// WithTrace sets WEFT_TRACE, the directory in which ranks record their timelines.
func WithTrace(directory string) Option { return Option{"WEFT_TRACE", directory} }
