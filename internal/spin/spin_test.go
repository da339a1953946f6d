package spin

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestLullSettlesWhereLooksSucceed(t *testing.T) {
	l := Lull{limit: 9*levelsPerPause - 1}
	settle := func(needed int) int {
		for range 20 * levelsPerPause {
			l.Learn(l.level/levelsPerPause >= needed)
		}
		return l.level / levelsPerPause
	}
	assert.InDelta(t, 4, settle(4), 1)
	assert.Equal(t, 8, settle(1000), "an answer that is always late")
	assert.Zero(t, settle(0), "an answer that is always there")
}
