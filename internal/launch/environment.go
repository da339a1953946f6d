package launch

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/weft-hpc/weft/internal/pmi"
)

// pmiFD is where a process finds the first of exec.Cmd's ExtraFiles.
const pmiFD = 3

// environment returns what all processes share, without any trace of a job around this one.
func (j *job) environment() []string {
	outer := []string{"WEFT_RANK", "WEFT_SIZE", "WEFT_RENDEZVOUS", "WEFT_TOKEN"}
	env := slices.DeleteFunc(append(os.Environ(), j.Env...), func(entry string) bool {
		name, value, _ := strings.Cut(entry, "=")
		return slices.Contains(outer, name) || name == "GOMAXPROCS" && value == ""
	})
	if j.Ghosts > 0 {
		env = append(env, fmt.Sprint("WEFT_GHOSTS=", j.Ghosts))
	}
	return append(env, fmt.Sprint(pmi.FDVariable, "=", pmiFD), fmt.Sprint(pmi.SizeVariable, "=", j.Spec.processes()))
}

// environmentOf returns one process's environment. Of entries with one name, exec.Cmd keeps the
// last, so the user's GOMAXPROCS wins.
func (j *job) environmentOf(number, threads int, common []string) []string {
	env := append([]string{fmt.Sprint("GOMAXPROCS=", threads)}, common...)
	if j.hosts() > 1 {
		env = append(env, fmt.Sprint("WEFT_HOST=host", j.Host(number)))
	}
	return append(env, fmt.Sprint(pmi.RankVariable, "=", number))
}
