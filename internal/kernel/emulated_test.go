//go:build integration

package kernel

import (
	"os"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// The package's tests run on emulated processors, which also shows that each gets only kernels it can run.
func TestOtherProcessors(t *testing.T) {
	for _, p := range []struct{ arch, emulator, variants string }{
		{"arm64", "qemu-aarch64", "[NEON plain]"},
		{"amd64", "qemu-x86_64 -cpu Haswell", "[AVX2 plain]"},
		{"amd64", "qemu-x86_64 -cpu Nehalem", "[plain]"},
	} {
		t.Run(p.emulator, func(t *testing.T) {
			tests := exec.CommandContext(t.Context(), "go", "test", "-v", "-count=1", "-vet=off", "-tags=", "-exec", p.emulator, ".")
			tests.Env = append(os.Environ(), "GOARCH="+p.arch, "GOAMD64=v1", "CGO_ENABLED=0")
			output, err := tests.CombinedOutput()
			require.NoError(t, err, "%s", output)
			assert.Contains(t, string(output), "variants: "+p.variants)
		})
	}
}
