//go:build !rdma

package conformance

// emulated says that the ranks may be running in an emulator, some tens of times slower.
const emulated = false

const onTCP = "WEFT_NETWORK=tcp"

var (
	pair    = setup{name: "pair", ranks: 2} // few enough to spin, which has paths of its own
	shm     = setup{name: "shm", ranks: 5}
	noCMA   = setup{name: "no-cma", ranks: 3, env: []string{"WEFT_CMA=off"}}
	tcp     = setup{name: "tcp", ranks: 3, hosts: 3, env: []string{onTCP}}
	mixed   = setup{name: "mixed", ranks: 4, hosts: 2}
	ghosts  = setup{name: "ghosts", ranks: 3, hosts: 2, ghosts: 1, env: []string{onTCP}}
	checked = setup{name: "check", ranks: 3, hosts: 2, env: []string{onTCP, "WEFT_CHECK=1"}}

	setups = []setup{pair, shm, noCMA, tcp, mixed, ghosts, checked}
)
