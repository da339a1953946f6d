//go:build rdma

package conformance

const emulated = true

var (
	rc     = setup{name: "rc", ranks: 4, hosts: 2, env: []string{"WEFT_NETWORK=rc"}}
	ud     = setup{name: "ud", ranks: 3, hosts: 2, env: []string{"WEFT_NETWORK=ud"}}
	hybrid = setup{name: "hybrid", ranks: 3, hosts: 2, env: []string{"WEFT_NETWORK=hybrid"}}

	setups = []setup{rc, ud, hybrid}
)
