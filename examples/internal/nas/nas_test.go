package nas

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestSkippingEqualsDrawing(t *testing.T) {
	stepped := RandomAfter(0)
	for draws := range 3000 {
		require.Equal(t, stepped.Next(), RandomAfter(draws).Next(), "after %d draws", draws)
	}
}
