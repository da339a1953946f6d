// Package docs_test holds the manual to the code.
//
// A go block that begins with a comment naming a file is written to that file, in a module of the
// page's own. The commands of a console block run there and must print the lines that follow them,
// in any order, where … stands for anything. A last line of ^C interrupts the command.
package docs_test

import (
	"bufio"
	"context"
	"fmt"
	"go/format"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var (
	fenced   = regexp.MustCompile("(?ms)^```(\\w*)\n(.*?)^```$")
	fileName = regexp.MustCompile(`^// (\S+\.go)\n`)
)

// pages returns the text of every Markdown file, by its path. Since it reads every directory, the
// cache of go test notices a change to the code that the pages build.
func pages(t *testing.T) map[string]string {
	found := map[string]string{}
	require.NoError(t, filepath.WalkDir("..", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
		case entry.IsDir() && (entry.Name() == ".git" || entry.Name() == "vendor"):
			return fs.SkipDir
		case filepath.Ext(path) == ".md":
			var text []byte
			text, err = os.ReadFile(path)
			found[path] = string(text)
		}
		return err
	}))
	return found
}

func TestTranscripts(t *testing.T) {
	bin := t.TempDir()
	output, err := exec.Command("go", "build", "-o", bin, "../cmd/weft").CombinedOutput()
	require.NoError(t, err, "%s", output)
	t.Setenv("PATH", bin+":"+os.Getenv("PATH"))
	flags, err := exec.Command("go", "env", "GOFLAGS").Output()
	require.NoError(t, err)
	t.Setenv("GOFLAGS", strings.TrimSpace(string(flags))+" -vet=off") // it would analyse the standard library

	all := pages(t)
	for _, path := range []string{"README.md", "docs/tutorial.md", "docs/debugging.md", "docs/progress.md"} {
		t.Run(path, func(t *testing.T) {
			module, commands := newModule(t), 0
			for _, block := range fenced.FindAllStringSubmatch(all["../"+path], -1) {
				switch language, text := block[1], block[2]; language {
				case "go":
					writeSource(t, module, text)
				case "console":
					for _, entry := range strings.Split("\n"+strings.TrimSpace(text), "\n$ ")[1:] {
						lines := strings.Split(entry, "\n")
						replay(t, module, lines[0], lines[1:])
						commands++
					}
				}
			}
			require.NotZero(t, commands)
		})
	}
}

// newModule returns the directory of an empty module that can import this checkout.
func newModule(t *testing.T) string {
	checkout, err := filepath.Abs("..")
	require.NoError(t, err)
	module := t.TempDir()
	cmd := exec.Command("sh", "-ec", `go mod init example.com/tour; go work init . "$0"`, checkout)
	cmd.Dir = module
	output, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", output)
	return module
}

func writeSource(t *testing.T, module, text string) {
	name := fileName.FindStringSubmatch(text)
	require.NotNil(t, name, "a go block must begin with its file's name:\n%s", text)
	formatted, err := format.Source([]byte(text))
	require.NoError(t, err, name[1])
	require.Equal(t, string(formatted), text, "%s needs gofmt", name[1])
	path := filepath.Join(module, name[1])
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o777))
	require.NoError(t, os.WriteFile(path, formatted, 0o666))
}

// replay runs a command until it ends or, if want ends in ^C, has printed the rest of want. Weft's
// warnings about the host, such as that it refuses CMA, may come as well.
func replay(t *testing.T, dir, command string, want []string) {
	interrupted := len(want) > 0 && want[len(want)-1] == "^C"
	if interrupted {
		want = want[:len(want)-1]
	}
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, "sh", "-c", command)
	cmd.Dir, cmd.SysProcAttr = dir, &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	output, err := cmd.StdoutPipe()
	require.NoError(t, err)
	cmd.Stderr = cmd.Stdout
	require.NoError(t, cmd.Start())

	var unexpected []string
	for lines := bufio.NewScanner(output); lines.Scan(); {
		line := lines.Text()
		if i := slices.IndexFunc(want, func(pattern string) bool { return matches(pattern, line) }); i >= 0 {
			want = slices.Delete(want, i, i+1)
		} else if !strings.Contains(line, "WARN weft: ") {
			unexpected = append(unexpected, line)
		}
		if interrupted && len(want) == 0 {
			cancel()
			break
		}
	}
	err = cmd.Wait()
	assert.Empty(t, unexpected, "%s also printed", command)
	assert.Empty(t, want, "%s did not print", command)
	if !interrupted {
		require.NoError(t, err, command)
	}
}

func matches(pattern, line string) bool {
	return regexp.MustCompile(fmt.Sprintf("^%s$", strings.ReplaceAll(regexp.QuoteMeta(pattern), "…", ".*"))).MatchString(line)
}
