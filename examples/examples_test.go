// Package examples_test builds the examples and runs them under weft run.
package examples_test

import (
	"context"
	"fmt"
	"io/fs"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// bin holds weft and every example. In them WEFT_OFFLOAD=mlx5 drives a model of the card.
var bin string

func TestMain(m *testing.M) {
	var err error
	if bin, err = os.MkdirTemp("", "weft-examples-"); err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(bin)
	if output, err := exec.Command("go", "build", "-tags", "cardmodel", "-ldflags", "-w", "-o", bin, "../cmd/weft", "./...").CombinedOutput(); err != nil {
		log.Panicf("building the examples: %v\n%s", err, output)
	}
	m.Run()
}

// The cache of go test knows nothing of what TestMain builds. It does notice a change to any file in
// a directory that a test has read.
var readSources = sync.OnceValue(func() error {
	return filepath.WalkDir("..", func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Name() == ".git" && entry.IsDir() {
			return fs.SkipDir
		}
		return err
	})
})

// execute runs a program with a time limit, and returns all that it printed.
func execute(t *testing.T, env []string, program string, args ...string) (string, error) {
	require.NoError(t, readSources())
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Env = append(append(os.Environ(), "PATH="+bin+":"+os.Getenv("PATH")), env...)
	cmd.Cancel, cmd.WaitDelay = func() error { return cmd.Process.Signal(syscall.SIGTERM) }, 10*time.Second
	output, err := cmd.CombinedOutput()
	return string(output), err
}

// weftRun takes settings and then the arguments of weft run, as in "WEFT_CMA=off -n 2 is -class S".
func weftRun(t *testing.T, line string) (string, error) {
	words, settings := strings.Fields(line), 0
	for strings.HasPrefix(words[settings], "WEFT_") {
		settings++
	}
	return execute(t, words[:settings], filepath.Join(bin, "weft"), append([]string{"run"}, words[settings:]...)...)
}

// verifies runs a job as a subtest, which passes if the job succeeds and prints want and its verdict.
func verifies(t *testing.T, want, format string, args ...any) {
	line := fmt.Sprintf(format, args...)
	t.Run(line, func(t *testing.T) {
		output, err := weftRun(t, line)
		require.NoError(t, err, output)
		assert.Contains(t, output, want)
		assert.Contains(t, output, "verified")
	})
}

const overTCP = "WEFT_NETWORK=tcp"

func TestHello(t *testing.T) {
	for _, ranks := range []int{1, 2, 3, 8} {
		output, err := weftRun(t, fmt.Sprintf("-n %d hello", ranks))
		require.NoError(t, err, output)
		for rank := range ranks {
			assert.Contains(t, output, fmt.Sprintf("hello from rank %d of %d\n", rank, ranks))
		}
	}
	output, err := execute(t, nil, filepath.Join(bin, "hello"))
	require.NoError(t, err, output)
	assert.Equal(t, "hello from rank 0 of 1\n", output, "with no launcher")
}

func testIS(t *testing.T, class string) {
	for _, ranks := range []int{1, 2, 3, 8} {
		for _, cma := range []string{"auto", "off"} {
			verifies(t, fmt.Sprintf("IS class %s on %d ranks", class, ranks), "WEFT_CMA=%s -n %d is -class %s", cma, ranks, class)
		}
	}
	verifies(t, "IS class "+class, "%s -n 3 --hosts 2 is -class %s", overTCP, class)
}

// testSolver runs FT or CG.
func testSolver(t *testing.T, program, class string, rankCounts ...int) {
	want := strings.ToUpper(program) + " class " + class
	for _, ranks := range rankCounts {
		verifies(t, want, "-n %d %s -class %s", ranks, program, class)
	}
	verifies(t, want, "%s -n 3 --hosts 2 %s -class %s", overTCP, program, class)
}

func TestIS(t *testing.T) {
	testIS(t, "S")
	testIS(t, "W")
	verifies(t, "IS class A", "-n 2 is -class A")
}

func TestFT(t *testing.T) {
	testSolver(t, "ft", "S", 1, 2, 3, 8)
	verifies(t, "overlap false", "-n 3 ft -overlap=false")
	verifies(t, "FT class W", "WEFT_CMA=off -n 3 ft -class W")
}

func TestCG(t *testing.T) {
	testSolver(t, "cg", "S", 1, 2, 3, 8)
	verifies(t, "CG class W", "WEFT_CMA=off -n 3 cg -class W")
}

func TestHalo(t *testing.T) {
	for _, ranks := range []int{1, 2, 3, 8} {
		verifies(t, "halo", "-n %d halo", ranks)
	}
	verifies(t, "halo", "-n 3 halo -n 4") // strips of one and two rows
	verifies(t, "halo", "%s -n 4 --hosts 2 halo", overTCP)
	verifies(t, "halo", "WEFT_CHECK=1 -n 3 halo")
}

func TestHPL(t *testing.T) {
	for _, grid := range [][2]int{{1, 1}, {1, 2}, {2, 2}, {2, 3}, {3, 1}, {2, 4}} {
		p, q := grid[0], grid[1]
		for _, bcast := range []string{"ring", "nbc"} {
			verifies(t, fmt.Sprintf("HPL on %dx%d", p, q), "-n %d hpl -n 403 -nb 32 -p %d -q %d -bcast %s", p*q, p, q, bcast)
		}
	}
	// A whole number of blocks, ranks with no block, blocks of one element, and a single element.
	for _, sizes := range []string{"-n 96 -nb 16", "-n 20 -nb 64", "-n 33 -nb 32", "-n 17 -nb 1", "-n 1"} {
		verifies(t, "HPL on 2x3", "-n 6 hpl %s", sizes)
	}
	verifies(t, "HPL on 2x2", "%s -n 4 --hosts 4 hpl -n 403", overTCP)
	verifies(t, "HPL on 2x3", "%s WEFT_OFFLOAD=mlx5 -n 6 --hosts 6 hpl -n 403", overTCP)
}

func TestPhases(t *testing.T) {
	const phases = "phases -large 64 -large-tiles 4 -small-tiles 8"
	for _, ranks := range []int{1, 2, 3, 8} {
		verifies(t, "communicate", "-n %d %s", ranks, phases)
	}
	for _, mode := range []string{"adaptive", "caller", "helper", "ghost", "ghost,caller"} {
		verifies(t, "communicate", "%s -n 2 --hosts 2 --ghosts 1 %s -progress %s", overTCP, phases, mode)
	}
	verifies(t, "communicate", "WEFT_CHECK=1 -n 3 %s", phases)
	verifies(t, "communicate", "-n 2 %s -large 100 -serial", phases)
}

func TestSurvive(t *testing.T) {
	verifies(t, "on 1 of 1 ranks", "-n 1 survive")
	for _, ranks := range []int{2, 3, 8} {
		verifies(t, fmt.Sprintf("on %d of %d ranks", ranks-1, ranks), "-n %d --keep-going survive", ranks)
	}
	verifies(t, "lost rank 0", "-n 4 --keep-going survive -victim 0")
	verifies(t, "lost rank 3", "%s -n 4 --hosts 2 --keep-going survive -victim 3", overTCP)
}

func TestBadArgumentsAreExplained(t *testing.T) {
	for line, want := range map[string]string{
		"-n 2 is -class B":          "choose one of A, S, W",
		"-n 3 hpl -p 2 -q 2":        "a 2x2 grid needs 4 ranks, and the job has 3",
		"-n 2 hpl -nb 0":            "must be positive",
		"-n 2 hpl -bcast tree":      "choose ring or nbc",
		"-n 3 halo -n 2":            "-n must be at least 3",
		"-n 2 phases -progress own": `no mode "own"`,
	} {
		output, err := weftRun(t, line)
		assert.Error(t, err, line)
		assert.Contains(t, output, want, line)
	}
}
