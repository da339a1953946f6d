package wefttest

import (
	"flag"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// rankArguments is this process's command line, changed to run one test once. The directory for
// coverage stays, and the parent merges what the ranks leave there.
func rankArguments(test string) []string {
	flags := os.Args[1 : len(os.Args)-flag.NArg()]
	if len(flags) > 0 && flags[len(flags)-1] == "--" {
		flags = flags[:len(flags)-1]
	}
	overrides := []string{
		"-test.run=" + narrow(flag.Lookup("test.run").Value.String(), test),
		fmt.Sprint("-test.v=", testing.Verbose()),
		"-test.count=1", "-test.timeout=0", "-test.shuffle=off", "-test.paniconexit0=false", "-test.artifacts=false",
	}
	for _, name := range []string{
		"bench", "fuzz", "cpu", "testlogfile", "trace", "coverprofile", "cpuprofile", "memprofile", "blockprofile", "mutexprofile",
	} {
		overrides = append(overrides, "-test."+name+"=")
	}
	return slices.Concat(flags, overrides, []string{"--"}, flag.Args())
}

// narrow returns a pattern for -run that selects test alone, and of its subtests those that pattern
// selects.
func narrow(pattern, test string) string {
	names := strings.Split(test, "/")
	exact := make([]string, len(names))
	for i, name := range names {
		exact[i] = "^" + regexp.QuoteMeta(name) + "$"
	}
	var kept []string
	for _, alternative := range splitPattern(pattern, '|') {
		levels := splitPattern(alternative, '/')
		depth := min(len(levels), len(names))
		if slices.EqualFunc(levels[:depth], names[:depth], matchesLevel) {
			kept = append(kept, strings.Join(slices.Concat(exact, levels[depth:]), "/"))
		}
	}
	if len(kept) == 0 {
		return strings.Join(exact, "/")
	}
	return strings.Join(kept, "|")
}

func matchesLevel(level, name string) bool {
	matched, _ := regexp.MatchString(strings.ReplaceAll(level, " ", "_"), name) // package testing has compiled it
	return matched
}

// splitPattern cuts at separators that are neither escaped nor in brackets, as package testing does.
func splitPattern(pattern string, separator byte) []string {
	var parts []string
	start, groups, inClass := 0, 0, false
	for i := 0; i < len(pattern); i++ {
		switch c := pattern[i]; {
		case c == '\\':
			i++
		case inClass || c == '[':
			inClass = c != ']'
		case c == '(':
			groups++
		case c == ')':
			groups--
		case c == separator && groups == 0:
			parts, start = append(parts, pattern[start:i]), i+1
		}
	}
	return append(parts, pattern[start:])
}
