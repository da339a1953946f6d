package trace

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Job is the files that one job left.
type Job struct {
	ID     string
	Origin int64  // Unix nanoseconds
	files  []file // by process
}

type file struct {
	Header
	path string
}

// Find returns the jobs that have files in a directory, the newest first. It passes over files
// that have no header, and tells warn.
func Find(directory string, warn func(error)) ([]Job, error) {
	entries, err := os.ReadDir(directory)
	if err != nil {
		return nil, err
	}
	byID := map[string][]file{}
	for _, entry := range entries {
		if !strings.HasSuffix(entry.Name(), suffix) || entry.IsDir() {
			continue
		}
		f := file{path: filepath.Join(directory, entry.Name())}
		if f.Header, err = f.read(nil); errors.Is(err, errNoHeader) {
			warn(err)
		} else if err != nil {
			return nil, err
		} else {
			byID[f.Job] = append(byID[f.Job], f)
		}
	}
	if len(byID) == 0 {
		return nil, fmt.Errorf("%q holds no trace: run a program with WEFT_TRACE set to it", directory)
	}
	var jobs []Job
	for id, files := range byID {
		slices.SortStableFunc(files, func(a, b file) int { return cmp.Compare(a.Process, b.Process) })
		files = slices.CompactFunc(files, func(a, b file) bool { return a.Process == b.Process }) // copies
		jobs = append(jobs, Job{id, files[0].Origin, files})
	}
	slices.SortFunc(jobs, func(a, b Job) int { return cmp.Or(cmp.Compare(b.Origin, a.Origin), cmp.Compare(a.ID, b.ID)) })
	return jobs, nil
}

// Processes returns how many processes left a file, and how many the job had.
func (j Job) Processes() (traced, all int) { return len(j.files), j.files[0].Processes }

// read returns the header, and visits the records unless visit is nil.
func (f file) read(visit func(*record)) (Header, error) {
	from, err := os.Open(f.path)
	if err != nil {
		return Header{}, err
	}
	defer from.Close()
	r, h, err := newReader(from)
	if err == nil && visit != nil {
		err = r.each(visit)
	}
	if err != nil {
		return h, fmt.Errorf("%q: %w", f.path, err)
	}
	return h, nil
}
