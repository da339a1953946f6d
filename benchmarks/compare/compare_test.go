package main

import (
	"encoding/xml"
	"errors"
	"io"
	"log"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-hpc/weft/internal/bench"
)

func TestEveryRowHasBothHalves(t *testing.T) {
	twin, err := os.ReadFile("../mpi_rows.c")
	require.NoError(t, err)
	var inTwin, inWeft, inSets []string
	for _, match := range regexp.MustCompile(`\{"([a-z0-9-]+)", `).FindAllSubmatch(twin, -1) {
		inTwin = append(inTwin, string(match[1]))
	}
	var list strings.Builder
	require.NoError(t, bench.List(&list))
	for _, match := range regexp.MustCompile(`(?m)^  (\S+)`).FindAllStringSubmatch(list.String(), -1) {
		inWeft = append(inWeft, match[1])
	}
	for _, s := range sets {
		for _, r := range s.rows {
			inSets = append(inSets, r.Operation)
		}
	}
	assert.ElementsMatch(t, inWeft, inTwin)
	assert.Subset(t, inWeft, inSets)
	assert.Subset(t, inSets, inWeft, "every operation is compared in some set")
}

func TestSelection(t *testing.T) {
	chosen, err := selectSets("messages,crowded,windows", regexp.MustCompile(`^(stream|allreduce)/8\b`))
	require.NoError(t, err)
	require.Len(t, chosen, 2)
	assert.Equal(t, []row{{"stream", 8, 2}}, chosen[0].rows)
	assert.Equal(t, []row{{"allreduce", 8, 8}}, chosen[1].rows)

	_, err = selectSets("mesages", regexp.MustCompile(""))
	assert.ErrorContains(t, err, "choose from messages")
	_, err = selectSets("messages", regexp.MustCompile("absent"))
	assert.ErrorContains(t, err, "no row")
	_, err = selectPeers("mpich,lam")
	assert.ErrorContains(t, err, `no peer "lam"`)
}

func TestRoundsInterleaveAndDropOnlyTheHopeless(t *testing.T) {
	log.SetOutput(io.Discard)
	defer log.SetOutput(os.Stderr)
	var order []library
	res, err := measure(t.Context(), set{}, row{"barrier", 0, 2}, []library{weft, openMPI, mpich, mvapich}, 4,
		func(l library) (float64, error) {
			order = append(order, l)
			if l == mvapich {
				return 0, errors.New("crashed")
			}
			return map[library]float64{weft: 5000, openMPI: 100, mpich: 1001}[l], nil
		})
	require.NoError(t, err)
	assert.Equal(t, []library{weft, openMPI, mpich, mvapich, openMPI, mvapich, weft, weft, openMPI, openMPI, weft}, order)
	assert.Equal(t, []float64{0.02, 0.02, 0.02, 0.02}, res.ratios())
	assert.Equal(t, "failed", timeCell(res, mvapich))
	assert.Equal(t, "1.00 µs†", timeCell(res, mpich))
}

func TestAPeerThatOverrunsIsRetriedOnlyIfItIsTheLast(t *testing.T) {
	log.SetOutput(io.Discard)
	defer log.SetOutput(os.Stderr)
	for overruns, libraries := range map[int][]library{1: {weft, openMPI, mpich}, 2: {weft, mpich}} {
		res, err := measure(t.Context(), set{}, row{"barrier", 0, 2}, libraries, 5, func(l library) (float64, error) {
			if l == mpich {
				return 0, errTimeLimit
			}
			return 1, nil
		})
		require.NoError(t, err)
		assert.Len(t, res.Failed, overruns)
	}
}

func sampleReport() *report {
	return &report{Machine: "A machine.", Peers: []library{openMPI, mpich}, Results: []result{
		{Set: "tcp", Row: row{"pingpong", 8, 2}, Rounds: []round{
			{weft: 10, openMPI: 80, mpich: 90}, {weft: 50, openMPI: 900, mpich: 100}, {weft: 10, openMPI: 90}, {openMPI: 1}}},
		{Set: "tcp", Row: row{"stream", 8, 2}, Rounds: []round{{weft: 2000, mpich: 1000}}},
		{Set: "tcp", Row: row{"busy-accumulate", 4096, 2}, Rounds: []round{{weft: 1, mpich: 900}}},
	}}
}

func TestMeansAreOfMedianPerRoundRatios(t *testing.T) {
	r := sampleReport()
	assert.Equal(t, []float64{8, 2, 9}, r.Results[0].ratios())
	s := summarize(r.Results)
	assert.Equal(t, 2, s.rows)
	assert.InDelta(t, 2, s.mean, 1e-12)
	assert.Equal(t, "stream", s.worst.Row.Operation)

	var out strings.Builder
	table{&out, r.Peers}.print(r)
	assert.Regexp(t, `\| stream/8 +\| +2.00 µs \| +- \| +1.00 µs \| +0.50x \|`, out.String())
	assert.Regexp(t, `\| tcp +\| +2 \| +2.00x \| +0.50x \| +stream/8 \|`, out.String())
}

func TestChartIsWellFormed(t *testing.T) {
	var svg struct {
		Text []string `xml:"text"`
	}
	require.NoError(t, xml.Unmarshal([]byte(chart(sampleReport())), &svg))
	assert.Subset(t, svg.Text, []string{"pingpong/8", "8.00x", "0.50x", "900x", "1024x"})
}

func TestLoadingReplacesRows(t *testing.T) {
	path, later := filepath.Join(t.TempDir(), "later.json"), sampleReport()
	later.Results = later.Results[1:2]
	later.Results[0].Rounds[0][weft] = 250
	require.NoError(t, later.save(path))
	r := sampleReport()
	require.NoError(t, r.load(path))
	require.Len(t, r.Results, 3)
	assert.Equal(t, []float64{4}, r.Results[1].ratios())
}

func TestMissingMicromambaIsExplained(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	err := workspace{cache: t.TempDir()}.install(t.Context(), mpich)
	assert.ErrorContains(t, err, "install micromamba")
}

func TestTheResultIsFoundAmongOtherOutput(t *testing.T) {
	results := 0
	output := &jobOutput{row: row{"put", 8, 2}, onResult: func() { results++ }}
	for _, piece := range []string{"warning: put/8 is slow\nput/80 1.0\n7\nput/8 failed\nput/8 4", "1.5\nbye", "\n"} {
		_, err := io.WriteString(output, piece)
		require.NoError(t, err)
	}
	assert.Equal(t, 1, results)
	assert.InDelta(t, 41.5, output.ns, 0)
}
