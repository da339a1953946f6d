package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// A workspace holds the programs of one comparison. Everything lies under cache, so that a guest
// which is given that one directory can run them.
type workspace struct {
	cache    string // the peers are in cache/peers/NAME
	programs string // a directory in cache
	checkout string
}

func (w workspace) prefix(peer library) string { return filepath.Join(w.cache, "peers", string(peer)) }

func (w workspace) program(l library) string { return filepath.Join(w.programs, string(l)) }

// newWorkspace builds Weft from the checkout and mpi_rows.c for each peer, which it installs if
// absent. The caller removes w.programs, also after an error.
func newWorkspace(ctx context.Context, peers []library) (w workspace, err error) {
	root, err := exec.CommandContext(ctx, "go", "list", "-m", "-f", "{{.Dir}}", "github.com/weft-hpc/weft").Output()
	if err != nil {
		return w, fmt.Errorf("finding the source (run this inside Weft's checkout): %w", err)
	}
	w.checkout = strings.TrimSpace(string(root))
	userCache, err := os.UserCacheDir()
	if err != nil {
		return w, err
	}
	w.cache = filepath.Join(userCache, "weft")
	if err := os.MkdirAll(w.cache, 0o755); err != nil {
		return w, err
	}
	if w.programs, err = os.MkdirTemp(w.cache, "compare-"); err != nil {
		return w, err
	}
	for _, peer := range peers {
		if err := w.install(ctx, peer); err != nil {
			return w, err
		}
		lib := filepath.Join(w.prefix(peer), "lib")
		if err := w.tool(ctx, "gcc", "-O2", "-I"+filepath.Join(w.prefix(peer), "include"), "benchmarks/mpi_rows.c",
			"-L"+lib, "-Wl,-rpath,"+lib, "-lmpi", "-o", w.program(peer)); err != nil {
			return w, err
		}
	}
	return w, w.tool(ctx, "go", "build", "-o", w.program(weft), "./cmd/weft")
}

func (w workspace) install(ctx context.Context, peer library) error {
	if _, err := os.Stat(filepath.Join(w.prefix(peer), "bin", "mpiexec")); err == nil {
		return nil
	}
	log.Printf("installing %s from conda-forge into %s", titles[peer], w.prefix(peer))
	err := w.tool(ctx, "micromamba", "create", "--yes", "--quiet", "--prefix", w.prefix(peer),
		"--override-channels", "--channel", "conda-forge", string(peer))
	if errors.Is(err, exec.ErrNotFound) {
		return fmt.Errorf("%s is not in %s, and micromamba, which would install it, is not on PATH: "+
			"install micromamba, link an installation of your own there, or leave it out with -peers", titles[peer], w.prefix(peer))
	}
	return err
}

// version returns the peer's version as its package records it, or nothing for another installation.
func (w workspace) version(peer library) string {
	records, _ := filepath.Glob(filepath.Join(w.prefix(peer), "conda-meta", string(peer)+"-[0-9]*.json"))
	if len(records) == 0 {
		return ""
	}
	return strings.Split(filepath.Base(records[0]), "-")[1]
}

// tool runs a program in the checkout, with its output on stderr, out of the report's way.
func (w workspace) tool(ctx context.Context, name string, args ...string) error {
	cmd := interruptible(ctx, name, args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = w.checkout, os.Stderr, os.Stderr
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("%s: %w", cmd, err)
	}
	return nil
}
