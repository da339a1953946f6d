package docs_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

var (
	code        = regexp.MustCompile("`[^`\n]*`")
	link        = regexp.MustCompile(`\]\(([^)\s]+)\)`)
	heading     = regexp.MustCompile(`(?m)^#+ (.*)$`)
	punctuation = regexp.MustCompile(`[^\pL\pN _-]`)
)

// anchors returns the names that GitHub gives a page's headings.
func anchors(page string) (names []string) {
	for _, match := range heading.FindAllStringSubmatch(fenced.ReplaceAllString(page, ""), -1) {
		names = append(names, strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-"))
	}
	return names
}

func TestRelativeLinks(t *testing.T) {
	all := pages(t)
	for path, page := range all {
		for _, match := range link.FindAllStringSubmatch(code.ReplaceAllString(fenced.ReplaceAllString(page, ""), ""), -1) {
			if strings.Contains(match[1], "://") {
				continue
			}
			target := path
			file, anchor, _ := strings.Cut(match[1], "#")
			if file != "" {
				target = filepath.Join(filepath.Dir(path), file)
			}
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s links to %s: %v", path, match[1], err)
			} else if anchor != "" {
				assert.Contains(t, anchors(all[target]), anchor, "%s links to %s", path, match[1])
			}
		}
	}
}

func TestTheREADMEListsEveryPage(t *testing.T) {
	all := pages(t)
	for path := range all {
		if name, ok := strings.CutPrefix(path, "../docs/"); ok && !strings.Contains(all["../README.md"], "(docs/"+name+")") {
			t.Errorf("README.md has no link to docs/%s", name)
		}
	}
}
