package core

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft-hpc/weft/internal/fault"
)

// Any payload decodes, and the error keeps its rank and kinds when it is passed on.
func FuzzError(f *testing.F) {
	f.Add([]byte{1})
	f.Add(EncodeError(fault.Mismatch("lengths")))
	f.Add(EncodeError(&fault.RankError{Rank: 3, Err: errLeft}))
	f.Fuzz(func(t *testing.T, payload []byte) {
		first := DecodeError(payload)
		second := DecodeError(EncodeError(first))
		require.Equal(t, len(payload) == 0, second == nil)
		for _, sentinel := range sentinels {
			require.Equal(t, errors.Is(first, sentinel), errors.Is(second, sentinel))
		}
		if first != nil && len(payload) <= maxErrorText {
			require.EqualError(t, second, first.Error())
		}
	})
}
