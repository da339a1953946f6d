//go:build rdma

package resilience_test

import "time"

var (
	rc     = setup{name: "rc", hosts: 2, env: []string{"WEFT_NETWORK=rc"}}
	ud     = setup{name: "ud", hosts: 2, env: []string{"WEFT_NETWORK=ud"}, impatient: true}
	hybrid = setup{name: "hybrid", hosts: 2, env: []string{"WEFT_NETWORK=hybrid"}}

	setups      = []setup{rc, ud, hybrid}
	heeding     = []setup{rc, ud}
	chaosSetups = []setup{rc, ud}

	deaths          = []death{killed}
	followingDeaths = []death{fails}
)

// An emulated guest is slow, and there a death takes seconds to notice.
const (
	ranks      = 3
	long       = 1<<15 + 1
	jobsAtOnce = 6
	chaosJobs  = 2
	jobLimit   = 3 * time.Minute
)
