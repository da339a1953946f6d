package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// programsVariable names the programs' directory to the copy of this program that runs in a guest.
const programsVariable = "COMPARE_PROGRAMS"

// measureInGuest boots a guest with a soft-RoCE device and has a copy of this program measure the set there.
func (w workspace) measureInGuest(ctx context.Context, s set, o options) ([]result, error) {
	self, saved := filepath.Join(w.programs, "compare"), filepath.Join(w.programs, "guest.json")
	if err := w.tool(ctx, "go", "build", "-o", self, "./benchmarks/compare"); err != nil {
		return nil, err
	}
	script := fmt.Sprintf("%s=%s %s -sets %s -rows %s -peers %s -rounds %d -save %s >/dev/null",
		programsVariable, quote(w.programs), quote(self), s.name, quote(o.rows), quote(o.peers), o.rounds, quote(saved))
	// The peers' programs hold absolute paths, so the cache must appear where it is on the host.
	limit := time.Duration(1+2*o.rounds*len(s.rows)) * s.rows[0].limit(s.fabric)
	err := w.tool(ctx, "env", "GUEST_SHARE="+w.cache, fmt.Sprintf("GUEST_SECONDS=%.0f", limit.Seconds()),
		"scripts/guests", "1", w.checkout, script)
	// Failed rows fail the guest too, but they are in its report.
	if _, missing := os.Stat(saved); missing != nil && err != nil {
		return nil, err
	}
	var guest report
	err = guest.load(saved)
	return guest.Results, err
}

// quote makes s one word of a shell command.
func quote(s string) string { return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'" }
