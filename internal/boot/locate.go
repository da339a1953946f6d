package boot

import (
	"crypto/sha256"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/weft-hpc/weft/internal/config"
	"github.com/weft-hpc/weft/internal/pmi"
)

// A place is where the environment puts this process.
type place struct {
	launcher   string
	rank, size int
	pmiFD      int // negative without PMI
}

// A launcher is one that may offer no PMI-1, known by the variables that it sets.
type launcher struct {
	name       string
	rank, size string // size is empty if the launcher does not tell
	job        string // differs between its jobs, if anything does
	fix        string // a way to get PMI-1 from it
}

// launchers puts those that may run inside another first.
var launchers = []launcher{
	{name: "torchrun", rank: "RANK", size: "WORLD_SIZE", job: "TORCHELASTIC_RUN_ID"},
	{name: "Open MPI's mpirun", rank: "OMPI_COMM_WORLD_RANK", size: "OMPI_COMM_WORLD_SIZE", job: "PMIX_NAMESPACE"},
	{name: "mpiexec -pmi-port", rank: "PMI_ID", job: "PMI_PORT", fix: "drop -pmi-port"},
	{name: "a PMI launcher", rank: pmi.RankVariable, size: pmi.SizeVariable, job: "PMI_JOBID", fix: "let PMI_FD reach the program"},
	{name: "Flux", rank: "FLUX_TASK_RANK", size: "FLUX_JOB_SIZE", job: "FLUX_JOB_ID", fix: "use flux run -o pmi=simple"},
	{name: "srun", rank: "SLURM_PROCID", size: "SLURM_STEP_NUM_TASKS", job: "SLURM_STEP_ID", fix: "use srun --mpi=pmi2"},
	{name: "PALS", rank: "PALS_RANKID", job: "PALS_APID"},
	{name: "aprun", rank: "ALPS_APP_PE", job: "ALPS_APP_ID"},
	{name: "a PMIx launcher", rank: "PMIX_RANK", job: "PMIX_NAMESPACE"},
	{name: "Kubernetes", rank: "JOB_COMPLETION_INDEX"},
}

// mark is a digest of what l has put in the environment, or empty if l did not start this process.
// The size decides where there is one: a batch script has a SLURM_PROCID too, and is no job step.
func (l launcher) mark(getenv func(string) string) string {
	if l.size != "" && getenv(l.size) == "" || l.size == "" && getenv(l.rank) == "" {
		return ""
	}
	digest := sha256.Sum256(fmt.Appendf(nil, "%q", []string{l.name, getenv(l.rank), getenv(l.size), getenv(l.job)}))
	return fmt.Sprintf("%x", digest[:6])
}

// detect finds the launcher that started this process, and not some rank that it descends from.
func detect(getenv func(string) string) (launcher, bool) {
	inherited := strings.Split(getenv(config.JoinedVariable), ",")
	for _, l := range launchers {
		if mark := l.mark(getenv); mark != "" && !slices.Contains(inherited, mark) {
			return l, true
		}
	}
	return launcher{}, false
}

// claimEnvironment removes what only this process could use, and marks the launchers' other
// variables as spent. Those stay, since programs read them.
func claimEnvironment() {
	for _, name := range []string{pmi.FDVariable, "WEFT_RANK", "WEFT_SIZE", "WEFT_RENDEZVOUS", "WEFT_TOKEN", "WEFT_GHOSTS"} {
		os.Unsetenv(name)
	}
	var marks []string
	for _, l := range launchers {
		if mark := l.mark(os.Getenv); mark != "" {
			marks = append(marks, mark)
		}
	}
	if len(marks) > 0 {
		os.Setenv(config.JoinedVariable, strings.Join(marks, ","))
	}
}

// Launched reports whether Join would try to meet other processes, or refuse to run without them.
func Launched(s config.Settings) bool {
	at, err := locate(s, os.Getenv)
	return err != nil || at.size > 1
}

func locate(s config.Settings, getenv func(string) string) (place, error) {
	if getenv(pmi.FDVariable) != "" {
		return locatePMI(getenv)
	}
	l, found := detect(getenv)
	switch {
	case s.Size == 1 && s.Rank <= 0, !found && s.Size == 0 && s.Rank < 0 && s.Rendezvous == "":
		return place{launcher: "none", size: 1, pmiFD: -1}, nil
	case !found || s.Size > 0 && s.Rank >= 0:
		l = launcher{name: "a rendezvous"}
	}

	at := place{launcher: l.name, rank: s.Rank, size: s.Size, pmiFD: -1}
	var err error
	if l.size != "" {
		if at.size, err = readNumber(getenv, l.size); err != nil {
			return at, err
		}
		if s.Size > 0 && s.Size != at.size {
			return at, fmt.Errorf("WEFT_SIZE=%d, but %s started %d processes: unset it", s.Size, l.name, at.size)
		}
	}
	if at.rank < 0 && getenv(l.rank) != "" {
		if at.rank, err = readNumber(getenv, l.rank); err != nil {
			return at, err
		}
	}
	if at.size == 1 {
		at.rank = max(at.rank, 0)
	} else if err := l.refusal(at, s); err != nil {
		return at, err
	}
	return at, at.check()
}

// refusal names whatever a rendezvous lacks.
func (l launcher) refusal(at place, s config.Settings) error {
	var missing []string
	need := func(absent bool, setting string) {
		if absent {
			missing = append(missing, setting)
		}
	}
	need(at.rank < 0, "WEFT_RANK=<this process's number>")
	need(at.size == 0, "WEFT_SIZE=<the number of processes>")
	need(s.Rendezvous == "", "WEFT_RENDEZVOUS=<rank 0's host>:<a free port>")
	need(s.Token == "", "WEFT_TOKEN=<a secret shared by the ranks>")
	if len(missing) == 0 {
		return nil
	}
	fix := "set " + strings.Join(missing, " and ")
	if l.fix != "" {
		fix = l.fix + ", or " + fix
	}
	return fmt.Errorf("this process was started for %s but cannot find the other ranks: %s (WEFT_SIZE=1 runs it alone)", l.name, fix)
}

func locatePMI(getenv func(string) string) (at place, err error) {
	at.launcher = "PMI-1"
	if at.pmiFD, err = readNumber(getenv, pmi.FDVariable); err != nil {
		return at, err
	}
	if at.rank, err = readNumber(getenv, pmi.RankVariable); err != nil {
		return at, err
	}
	if at.size, err = readNumber(getenv, pmi.SizeVariable); err != nil {
		return at, err
	}
	return at, at.check()
}

func (at place) check() error {
	if at.rank >= at.size {
		return fmt.Errorf("rank %d is outside a job of %d: ranks count from 0", at.rank, at.size)
	}
	return nil
}

func readNumber(getenv func(string) string, name string) (int, error) {
	n, err := strconv.Atoi(strings.TrimSpace(getenv(name)))
	if err != nil || n < 0 || n > config.MaxSize {
		return 0, fmt.Errorf("the launcher's %s=%q is not a number from 0 to %d", name, getenv(name), config.MaxSize)
	}
	return n, nil
}
