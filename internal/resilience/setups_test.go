//go:build !rdma

package resilience_test

import (
	"os"
	"time"

	"github.com/weft-hpc/weft"
)

var (
	shm    = setup{name: "shm", hosts: 1}
	noCMA  = setup{name: "no-cma", hosts: 1, env: []string{"WEFT_CMA=off"}}
	tcp    = setup{name: "tcp", hosts: ranks, env: []string{"WEFT_NETWORK=tcp"}}
	mixed  = setup{name: "mixed", hosts: 2, env: []string{"WEFT_NETWORK=tcp"}}
	ghosts = setup{name: "ghosts", hosts: 2, ghosts: 1, env: []string{"WEFT_NETWORK=tcp", "WEFT_PROGRESS=ghost"}}

	setups = []setup{shm, noCMA, tcp, mixed, ghosts}

	// heeding are the setups in which silence might be taken for death.
	heeding = []setup{tcp}

	chaosSetups = setups

	exits  = death{"exit", "", func(*weft.Comm) { os.Exit(3) }}
	panics = death{"panic", "panicked", func(world *weft.Comm) {
		defer world.Close()
		panic("out of range")
	}}

	deaths          = []death{killed, exits, fails, panics}
	followingDeaths = []death{exits, fails}
)

const (
	ranks = 4

	// long elements of 8 bytes are too many for any eager protocol or staging area.
	long = 1 << 17

	// jobsAtOnce is for jobs that mostly wait.
	jobsAtOnce = 4

	chaosJobs = 60
	jobLimit  = 90 * time.Second
)
