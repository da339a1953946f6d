//go:build !rdma

package conformance

// emulated says that the ranks may be running in an emulator, some tens of times slower.
const emulated = false

const onTCP = "WEFT_NETWORK=tcp"

var (
	pair       = setup{name: "pair", ranks: 2} // few enough to spin, which has paths of its own
	shm        = setup{name: "shm", ranks: 5}
	noCMA      = setup{name: "no-cma", ranks: 3, env: []string{"WEFT_CMA=off"}}
	tcp        = setup{name: "tcp", ranks: 3, hosts: 3, env: []string{onTCP}}
	mixed      = setup{name: "mixed", ranks: 4, hosts: 2}
	ghosts     = setup{name: "ghosts", ranks: 3, hosts: 2, ghosts: 1, env: []string{onTCP}}
	nearGhosts = setup{name: "near-ghosts", ranks: 2, ghosts: 2, only: []string{"windows", "closing", "progress"}}
	checked    = setup{name: "check", ranks: 3, hosts: 2, env: []string{onTCP, "WEFT_CHECK=1"}, only: []string{"windows", "operators", "closing"}}
	caller     = setup{name: "caller", ranks: 3, hosts: 2, env: []string{"WEFT_PROGRESS=caller"}, only: []string{"windows", "requests", "closing"}}
	helper     = setup{name: "helper", ranks: 3, hosts: 2, env: []string{"WEFT_PROGRESS=helper"}, only: []string{"requests", "schedules", "progress"}}
	byGhost    = setup{name: "by-ghost", ranks: 3, hosts: 2, ghosts: 2, env: []string{"WEFT_PROGRESS=ghost"}, only: []string{"windows", "closing", "progress"}}
	oneP       = setup{name: "one-p", ranks: 3, hosts: 2, env: []string{"GOMAXPROCS=1"}, only: []string{"requests", "progress"}}
	manyP      = setup{name: "many-p", ranks: 3, hosts: 2, env: []string{"GOMAXPROCS=4"}, only: []string{"windows", "requests", "progress"}}

	setups = scaled([]setup{pair, shm, noCMA, tcp, mixed, ghosts, nearGhosts, checked, caller, helper, byGhost, oneP, manyP},
		[]setup{pair, noCMA, mixed, ghosts, checked, manyP})

	// transports has one setup for each way in which data travels.
	transports = []setup{pair, noCMA, ghosts}

	// haunted has ghosts on several hosts.
	haunted = []setup{ghosts}

	// On each placement, reductions give the same bits under all the alternatives.
	placements   = []setup{{name: "one host", ranks: 4}, {name: "three hosts", ranks: 5, hosts: 3}}
	alternatives = scaled([]string{"WEFT_PROGRESS=caller", "WEFT_CMA=off", "WEFT_PROGRESS=helper", "WEFT_PROGRESS=ghost"},
		[]string{"WEFT_PROGRESS=caller", "WEFT_PROGRESS=adaptive"})

	randomJobs = []randomJob{{manyP, 100_000}, {pair, scaled(100_000, 10_000)}, {noCMA, scaled(20_000, 4000)}, {ghosts, scaled(20_000, 4000)}}
)
