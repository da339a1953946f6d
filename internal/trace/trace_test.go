package trace

import (
	"bytes"
	"encoding/json"
	"errors"
	"flag"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

var update = flag.Bool("update", false, "rewrite testdata/timeline.json")

// Event is what tests read of a timeline.
type Event = event

func merge(t *testing.T, directory string) (timeline []byte, warnings string) {
	t.Helper()
	warn := func(err error) { warnings += err.Error() + "\n" }
	jobs, err := Find(directory, warn)
	require.NoError(t, err)
	var out bytes.Buffer
	require.NoError(t, jobs[0].Merge(&out, warn))
	return out.Bytes(), warnings
}

// Spans merges a directory's newest job.
func Spans(t *testing.T, directory string) (spans []Event, warnings string) {
	t.Helper()
	timeline, warnings := merge(t, directory)
	var parsed struct{ TraceEvents []Event }
	require.NoError(t, json.Unmarshal(timeline, &parsed))
	return slices.DeleteFunc(parsed.TraceEvents, func(e Event) bool { return e.Phase != "X" }), warnings
}

func golden(t testing.TB, process string) []byte {
	data, err := os.ReadFile("testdata/0123abcd-" + process + suffix)
	require.NoError(t, err)
	return data
}

func directoryOf(t *testing.T, files ...[]byte) string {
	directory := t.TempDir()
	for i, data := range files {
		require.NoError(t, os.WriteFile(filepath.Join(directory, string(rune('a'+i))+suffix), data, 0o666))
	}
	return directory
}

func create(t *testing.T, h Header) (*Recorder, string) {
	directory := filepath.Join(t.TempDir(), "made [here]")
	r, err := Create(directory, h)
	require.NoError(t, err)
	t.Cleanup(r.Close)
	return r, directory
}

// The files of version 1 in testdata never change. Process 1 was killed, and its clock is 5 s ahead.
func TestVersion1IsRead(t *testing.T) {
	timeline, warnings := merge(t, "testdata")
	if *update {
		require.NoError(t, os.WriteFile("testdata/timeline.json", timeline, 0o666))
	}
	want, err := os.ReadFile("testdata/timeline.json")
	require.NoError(t, err)
	require.Equal(t, string(want), string(timeline))
	require.Regexp(t, `^"testdata/0123abcd-1.weft" stops short.*\n$`, warnings)
}

func TestVersion1IsWritten(t *testing.T) {
	r, directory := create(t, Header{Job: "0123abcd", Processes: 3, Hostname: "near"})
	meeting := func(turn int) []Arg { args := Meeting(0, turn); return args[:] }
	r.End(r.Begin(Phases, "joining", meeting(-1)...), nil)
	receive := r.Begin(Messages, "Recv", Int("comm", 0))
	send := r.Begin(Messages, "Send", Int("comm", 0), Int("peer", 1), Int("tag", 7), Int("bytes", 65536))
	r.Since(r.Now(), Progress, "helper")
	r.End(send, nil)
	r.End(receive, nil, Int("peer", 1), Int("tag", 7), Int("bytes", 8))
	r.End(r.Begin(Collectives, "Barrier", meeting(0)...), nil)
	const needsEscaping = "rank 1: \"killed\"\n"
	r.End(r.Begin(Collectives, "Allreduce", append(meeting(1), Int("bytes", 8))...), errors.New(needsEscaping))
	r.Close()
	r.End(r.Begin(Waits, "too late"), nil)

	written, err := os.ReadFile(filepath.Join(directory, "0123abcd-0.weft"))
	require.NoError(t, err)
	times := regexp.MustCompile(`"(at|for|origin)":\d+`)
	require.Equal(t, times.ReplaceAllString(string(golden(t, "0")), "$1"), times.ReplaceAllString(string(written), "$1"))
}

func TestClocks(t *testing.T) {
	barriers := func(directory string) (begins []float64) {
		spans, _ := Spans(t, directory)
		for _, s := range spans {
			if s.Name == "Barrier" {
				begins = append(begins, s.Time)
			}
		}
		return begins
	}
	withOrigin := func(origin string) string {
		return directoryOf(t, golden(t, "0"), bytes.Replace(golden(t, "1"), []byte("1800000005000000000"), []byte(origin), 1))
	}
	require.Equal(t, []float64{20, 20}, barriers(withOrigin("1800000005000000000")), "ahead")
	require.Equal(t, []float64{20, 20}, barriers(withOrigin("1700000000000000000")), "behind")
	require.Equal(t, []float64{20, 19.5}, barriers(withOrigin("1800000000000000500")), "plausible, so left alone")
}

func TestEveryTruncationMerges(t *testing.T) {
	data, most := golden(t, "0"), 0
	for n := range data {
		spans, warnings := Spans(t, directoryOf(t, data[:n], golden(t, "2")))
		require.NotEmpty(t, warnings, n)
		require.GreaterOrEqual(t, len(spans), most, n)
		most = len(spans)
	}
	require.Equal(t, 8, most)
}

func TestDamageKeepsWhatPrecedesIt(t *testing.T) {
	for _, damage := range []string{"garbage", strings.Repeat("\x00", 2*maxLine), `{"at":-1}`} {
		lines := strings.SplitAfter(string(golden(t, "0")), "\n")
		spans, warnings := Spans(t, directoryOf(t, []byte(strings.Join(slices.Insert(lines, 3, damage+"\n"), ""))))
		require.Len(t, spans, 1)
		require.Contains(t, warnings, "line 4")
	}
}

func TestAnotherVersionIsRefused(t *testing.T) {
	_, err := Find(directoryOf(t, []byte(`{"format":"weft-trace","version":2,"origin":"noon"}`+"\n")), nil)
	require.ErrorContains(t, err, "format version 2")
}

func TestTextStaysText(t *testing.T) {
	const text = "\"}]}\n\\ </script> \x1b[2J \u2028 %s"
	r, directory := create(t, Header{Job: "j", Processes: 1, Hostname: text})
	r.End(r.Begin(Waits, "wait"), errors.New(text+"\xff"))
	r.End(r.Begin(Waits, "wait"), errors.New(strings.Repeat("\x01", 1<<20)))
	r.Close()
	spans, warnings := Spans(t, directory)
	require.Empty(t, warnings)
	require.Equal(t, text+"\ufffd", spans[0].Args["error"])
	require.Len(t, spans[1].Args["error"], maxError)
}

func TestAnIdleProcessFlushes(t *testing.T) {
	r, directory := create(t, Header{Job: "j", Processes: 1})
	for want := 1; want <= 2; want++ {
		r.Begin(Waits, "wait")
		for start := time.Now(); ; time.Sleep(10 * time.Millisecond) {
			if spans, _ := Spans(t, directory); len(spans) == want {
				require.Equal(t, "unfinished", spans[0].Args["error"])
				break
			}
			require.Less(t, time.Since(start), time.Minute)
		}
	}
}

func TestRecordingTakesBoundedMemory(t *testing.T) {
	r, directory := create(t, Header{Job: "j", Processes: 1})
	pair := func() { r.End(r.Begin(Messages, "Send", Int("bytes", 8)), nil) }
	require.Zero(t, testing.AllocsPerRun(5000, pair))
	var group sync.WaitGroup
	for range 4 {
		group.Go(func() {
			for range 2000 {
				pair()
			}
		})
	}
	group.Wait()
	r.Close()
	require.Equal(t, 2*bufferSize, cap(r.buffer))

	spans, _ := Spans(t, directory)
	require.Len(t, spans, 5001+4*2000)
	ends := map[int]float64{}
	for _, s := range spans {
		require.GreaterOrEqual(t, s.Time+1e-6, ends[s.Thread], "spans of one thread overlap")
		ends[s.Thread] = s.Time + s.Duration
	}
	require.LessOrEqual(t, len(ends), 4)
}

func TestAFullDiskOnlyEndsTheTrace(t *testing.T) {
	r, _ := create(t, Header{Job: "j", Processes: 1})
	full, err := os.OpenFile("/dev/full", os.O_WRONLY, 0)
	require.NoError(t, err)
	r.mu.Lock()
	require.NoError(t, r.file.Close())
	r.file = full
	r.mu.Unlock()
	for range bufferSize {
		r.Begin(Waits, "wait")
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	require.Nil(t, r.file)
	require.Equal(t, 2*bufferSize, cap(r.buffer))
}

func FuzzMerge(f *testing.F) {
	for _, process := range []string{"0", "1", "2"} {
		f.Add(golden(f, process))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		jobs, _ := Find(directoryOf(t, golden(t, "0"), data), func(error) {})
		for _, job := range jobs {
			var out bytes.Buffer
			require.NoError(t, job.Merge(&out, func(error) {}))
			require.True(t, json.Valid(out.Bytes()))
		}
	})
}
