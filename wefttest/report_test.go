package wefttest_test

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-hpc/weft/internal/launch"
)

// TestAsAUserSeesIt runs the suite in testdata, much of which fails, and reads its reports.
func TestAsAUserSeesIt(t *testing.T) {
	suite := filepath.Join(t.TempDir(), "suite")
	built, err := exec.Command("go", "test", "-c", "-cover", "-o", suite, "./testdata/suite").CombinedOutput()
	require.NoError(t, err, "%s", built)

	for _, c := range []struct {
		args         string
		fails        bool
		wants, lacks []string
	}{
		{"TestLogs", false, []string{"PASS"}, []string{"hello"}},
		{"TestLogs -test.v", false, []string{"rank 0:", "hello from 0", "rank 1:", "hello from 1", "--- PASS: TestLogs"}, []string{"SKIP", "verdict"}},
		{"TestSkips -test.v", false, []string{"not today", "--- SKIP: TestSkips"}, nil},
		{"TestOneRankFails", true, []string{"rank 1 failed:", "wrong answer"}, []string{"rank 0 failed", "after Run"}},
		{"TestFatalFreesTheOthers", true, []string{"rank 1 failed:", "gave up"}, []string{"out of time", "was killed"}},
		{"TestPanics", true, []string{"rank 1 exited with status 2", "panic: singular"}, nil},
		{"TestExitsEarly", true, []string{"rank 1 exited without finishing the body"}, nil},
		{"TestHangs", true, []string{"did not finish within 5s", "suite.stuckOnZero", "suite.stuckOnOne"}, nil},
		{"TestLeaks", true, []string{"suite.stuckOnZero", "a descriptor of /dev/zero", "a mapping of /memfd:forgotten", "a child process"}, nil},
		{"TestMisuse", true, []string{"at least 1 rank", "NAME=value", "a body cannot call Run"}, nil},
		{"TestNested/a/good|TestNested/b/bad/none|Other", true, []string{"TestNested/b/bad"}, []string{"TestNested/a"}},
		{"TestNested//good -test.count=2", false, nil, nil},
		{"TestNested -test.skip=TestNested//bad", false, nil, nil},
		{"TestCovers -test.gocoverdir=" + t.TempDir(), false, []string{"coverage: 100.0%"}, nil},
	} {
		t.Run(strings.Fields(c.args)[0], func(t *testing.T) {
			t.Parallel()
			output, err := exec.Command(suite, strings.Fields("-test.run="+c.args)...).CombinedOutput()
			require.Equal(t, c.fails, err != nil, "%v: %s", err, output)
			for _, text := range c.wants {
				require.Contains(t, string(output), text)
			}
			for _, text := range c.lacks {
				require.NotContains(t, string(output), text)
			}
		})
	}

	t.Run("under a launcher", func(t *testing.T) {
		t.Parallel()
		var output strings.Builder
		result, err := launch.Run(t.Context(), launch.Spec{
			Ranks: 4, Hosts: 2, Stdout: &output, Stderr: &output,
			Command: []string{suite, "-test.v", "-test.run=TestPlaces|TestSkips|TestOneRankFails"},
		})
		require.NoError(t, err)
		for _, exit := range result.Exits {
			require.Equal(t, 1, exit.Status(), "%s", &output)
		}
		for text, count := range map[string]int{
			"--- PASS: TestPlaces ": 4, "--- SKIP: TestSkips": 4, "--- FAIL: TestOneRankFails": 4, "wrong answer": 1,
			"size 2 on hosts of 1": 2, "size 3 on hosts of 2": 2, "size 3 on hosts of 1": 1,
			"its own machine": 1, "size 5 on hosts of 5": 5,
		} {
			require.Equal(t, count, strings.Count(output.String(), text), "%q in %s", text, &output)
		}
	})

	t.Run("at a rendezvous", func(t *testing.T) {
		t.Parallel()
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		require.NoError(t, err)
		listener.Close()
		env := append(os.Environ(), "WEFT_SIZE=2", "WEFT_TOKEN="+suite, "WEFT_RENDEZVOUS="+listener.Addr().String())
		var ranks sync.WaitGroup
		for rank := range 2 {
			cmd := exec.Command(suite, "-test.v", "-test.run=TestLogs|TestNested//good")
			cmd.Env = append(slices.Clip(env), fmt.Sprint("WEFT_RANK=", rank))
			ranks.Go(func() {
				output, err := cmd.CombinedOutput()
				assert.NoError(t, err, "%s", output)
				assert.Contains(t, string(output), fmt.Sprint("hello from ", rank))
				assert.NotContains(t, string(output), fmt.Sprint("hello from ", 1-rank))
			})
		}
		ranks.Wait()
	})
}
