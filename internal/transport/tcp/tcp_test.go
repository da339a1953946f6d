package tcp

import (
	"testing"
	"time"

	"github.com/weft-hpc/weft/internal/transport"
	"github.com/weft-hpc/weft/internal/transport/transporttest"
)

// shortPatience is about the least that keep-alives, which count in seconds, allow.
const shortPatience = 4 * time.Second

func opener(patience time.Duration) transporttest.Opener {
	return func(job transport.Job, sink transport.Sink) (transport.Transport, []byte, error) {
		return open(job, sink, nil, patience)
	}
}

func TestConformance(t *testing.T) {
	transporttest.Run(t, opener(shortPatience), transporttest.LossDeadline(shortPatience))
}
