package match

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

// The indexes must give what a plain scan gives, whichever side holds the wildcards.
func TestQueueAgreesWithAScan(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		receives := rapid.Bool().Draw(t, "receives")
		draw := func(wild bool) Key {
			low := 0
			if wild {
				low = Any
			}
			return NewKey(rapid.IntRange(low, 4).Draw(t, "source"), rapid.IntRange(low, 6).Draw(t, "tag"))
		}
		agree := func(a, b int) bool { return a == b || a == Any || b == Any }

		var q Queue[int]
		var model []*Entry[int]
		for range 200 {
			if rapid.IntRange(0, 2).Draw(t, "action") > 0 {
				e := &Entry[int]{Key: draw(receives)}
				q.Push(e)
				model = append(model, e)
				continue
			}
			key, find := draw(!receives), q.Message
			if receives {
				find = q.Receive
			}
			i := slices.IndexFunc(model, func(e *Entry[int]) bool {
				return agree(e.Key.Source(), key.Source()) && agree(e.Key.Tag(), key.Tag())
			})
			if i < 0 {
				require.Nil(t, find(key))
				continue
			}
			require.Same(t, model[i], find(key))
			q.Remove(model[i])
			require.False(t, model[i].Queued())
			model = slices.Delete(model, i, i+1)
		}
		require.True(t, slices.Equal(model, slices.Collect(q.All())))
	})
}
