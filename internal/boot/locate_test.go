package boot

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft-hpc/weft/internal/config"
)

const meeting = " WEFT_RENDEZVOUS=127.0.0.1:1 WEFT_TOKEN=x"

// locateIn adds entries to the environment, and looks at it without connecting to anything.
func locateIn(t *testing.T, entries string) (place, error) {
	for entry := range strings.FieldsSeq(entries) {
		name, value, _ := strings.Cut(entry, "=")
		t.Setenv(name, value)
	}
	s, err := config.FromEnv()
	require.NoError(t, err)
	return locate(s, os.Getenv)
}

func TestLaunchersAreRecognised(t *testing.T) {
	const step = "SLURM_PROCID=1 SLURM_STEP_NUM_TASKS=2 "
	for env, want := range map[string]place{
		"":                              {"none", 0, 1, -1},
		"RANK=3":                        {"none", 0, 1, -1},
		"SLURM_PROCID=0 SLURM_NTASKS=8": {"none", 0, 1, -1}, // a batch script
		step + "WEFT_SIZE=1":            {"none", 0, 1, -1},
		"SLURM_STEP_NUM_TASKS=1":        {"srun", 0, 1, -1},
		step + meeting:                  {"srun", 1, 2, -1},

		step + "PMI_FD=7 PMI_RANK=2 PMI_SIZE=4":                          {"PMI-1", 2, 4, 7},
		step + "RANK=5 WORLD_SIZE=8" + meeting:                           {"torchrun", 5, 8, -1},
		step + "OMPI_COMM_WORLD_RANK=2 OMPI_COMM_WORLD_SIZE=3" + meeting: {"Open MPI's mpirun", 2, 3, -1},
		step + "WEFT_RANK=4 WEFT_SIZE=6" + meeting:                       {"a rendezvous", 4, 6, -1},
		step + "FLUX_TASK_RANK=2 FLUX_JOB_SIZE=3" + meeting:              {"Flux", 2, 3, -1},
		"JOB_COMPLETION_INDEX=2 WEFT_SIZE=3" + meeting:                   {"Kubernetes", 2, 3, -1},
	} {
		t.Run(env, func(t *testing.T) {
			got, err := locateIn(t, env)
			require.NoError(t, err)
			require.Equal(t, want, got)
		})
	}
}

func TestNeverRankZeroOfOneByMistake(t *testing.T) {
	for env, fix := range map[string]string{
		"SLURM_STEP_NUM_TASKS=4":                        "use srun --mpi=pmi2",
		"SLURM_STEP_NUM_TASKS=4 SLURM_PROCID=0":         "use srun --mpi=pmi2, or set WEFT_RENDEZVOUS",
		"OMPI_COMM_WORLD_RANK=0 OMPI_COMM_WORLD_SIZE=2": "set WEFT_RENDEZVOUS",
		"PMI_PORT=host:1 PMI_ID=0":                      "drop -pmi-port",
		"PMI_RANK=0 PMI_SIZE=2":                         "let PMI_FD reach the program",
		"PMIX_RANK=0":                                   "set WEFT_SIZE",
		"PALS_RANKID=0":                                 "set WEFT_SIZE",
		"JOB_COMPLETION_INDEX=0" + meeting:              "set WEFT_SIZE",
		"WEFT_SIZE=2" + meeting:                         "set WEFT_RANK",
		"WEFT_RANK=0 WEFT_SIZE=2 WEFT_RENDEZVOUS=h:1":   "set WEFT_TOKEN",
		"WEFT_RANK=2 WEFT_SIZE=2" + meeting:             "rank 2 is outside a job of 2",
		"RANK=0 WORLD_SIZE=4 WEFT_SIZE=2" + meeting:     "torchrun started 4 processes",
		"PMI_FD=x PMI_RANK=0 PMI_SIZE=2":                `PMI_FD="x" is not a number`,
		"PMI_FD=3 PMI_RANK=0":                           `PMI_SIZE="" is not a number`,
	} {
		t.Run(env, func(t *testing.T) {
			_, err := locateIn(t, env)
			require.ErrorContains(t, err, fix)
		})
	}
}

func TestChildrenOfARankAreOnTheirOwn(t *testing.T) {
	t.Setenv(config.JoinedVariable, "")
	_, err := locateIn(t, "PMI_FD=7 PMI_RANK=1 PMI_SIZE=2 SLURM_PROCID=1 SLURM_STEP_NUM_TASKS=2 SLURM_STEP_ID=0 WEFT_GHOSTS=1"+meeting)
	require.NoError(t, err)
	claimEnvironment()

	s, err := config.FromEnv()
	require.NoError(t, err)
	require.False(t, Launched(s))
	require.Zero(t, s.Ghosts)
	require.Empty(t, s.Token)

	_, err = locateIn(t, "SLURM_STEP_ID=1")
	require.ErrorContains(t, err, "srun", "a step that the rank starts is a job again")
}
