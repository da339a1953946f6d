//go:build rdma

package conformance

const emulated = true

var (
	onTheWire = []string{"messages", "collectives", "windows", "closing", "progress"}

	rc     = setup{name: "rc", ranks: 4, hosts: 2, env: []string{"WEFT_NETWORK=rc"}}
	ud     = setup{name: "ud", ranks: 3, hosts: 2, env: []string{"WEFT_NETWORK=ud"}, only: onTheWire}
	hybrid = setup{name: "hybrid", ranks: 3, hosts: 2, env: []string{"WEFT_NETWORK=hybrid"}, only: onTheWire}

	rcGhosts = setup{name: "rc-ghosts", ranks: 2, hosts: 2, ghosts: 1, env: rc.env, only: []string{"progress"}}
	udGhosts = setup{name: "ud-ghosts", ranks: 2, hosts: 2, ghosts: 1, env: ud.env, only: []string{"windows", "progress"}}

	setups     = []setup{rc, ud, hybrid, rcGhosts, udGhosts}
	transports = []setup{rc}
	haunted    = []setup{rcGhosts, udGhosts}

	placements   = []setup{{name: "three hosts", ranks: 3, hosts: 3}}
	alternatives = []string{"WEFT_NETWORK=ud", "WEFT_NETWORK=rc WEFT_OFFLOAD=software"}

	randomJobs = []randomJob{{rc, 400}}
)
