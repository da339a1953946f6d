package main

import (
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// A library is one side of the comparison. A peer's value is also its package on conda-forge.
type library string

const (
	weft    library = "weft"
	openMPI library = "openmpi"
	mpich   library = "mpich"
	mvapich library = "mvapich"
)

var (
	allPeers = []library{openMPI, mpich, mvapich}
	titles   = map[library]string{weft: "Weft", openMPI: "Open MPI", mpich: "MPICH", mvapich: "MVAPICH"}
)

func selectPeers(names string) ([]library, error) {
	var chosen []library
	if names == "none" {
		return nil, nil
	}
	for name := range strings.SplitSeq(names, ",") {
		peer := library(strings.ToLower(strings.TrimSpace(name)))
		if !slices.Contains(allPeers, peer) {
			return nil, fmt.Errorf("no peer %q: choose from %v, or none", name, allPeers)
		}
		if !slices.Contains(chosen, peer) {
			chosen = append(chosen, peer)
		}
	}
	return chosen, nil
}

// runs reports whether the library can take part in the row on that fabric.
func (l library) runs(f fabric, r row) bool {
	switch f {
	case loopback:
		// Open MPI has no windows over TCP. MVAPICH 4.1 cannot start: its UCX misreads the peer's address.
		return l != mvapich && (l != openMPI || !strings.Contains(r.Operation, "accumulate"))
	case softRoCE:
		return l == weft || l == mpich
	default:
		return true
	}
}

// command returns the arguments and the extra environment that run one row. The peers' settings
// choose the fabric and keep their traffic on this machine; all else is left at its default.
func (l library) command(w workspace, f fabric, r row, crowded bool) (args, env []string) {
	ranks := strconv.Itoa(r.Ranks)
	if l == weft {
		args = []string{w.program(l), "run", "-n", ranks}
		if f != oneHost {
			args = append(args, "--hosts", ranks)
			env = []string{map[fabric]string{loopback: "WEFT_NETWORK=tcp", softRoCE: "WEFT_NETWORK=rc"}[f]}
		}
		return append(args, w.program(l), "bench", r.String()), env
	}

	binding := "core"
	if crowded {
		binding = "none"
	}
	args = []string{filepath.Join(w.prefix(l), "bin", "mpiexec"), "-n", ranks, "--bind-to", binding}
	if l == openMPI {
		env = openMPISettings(f)
		if crowded {
			args = append(args, "--oversubscribe")
			// Open MPI chooses this itself when it can tell that cores are short.
			env = append(env, "OMPI_MCA_mpi_yield_when_idle=1")
		}
	} else {
		env = ucxSettings(f)
	}
	// The ranks end themselves, because a launcher that is killed can leave them spinning.
	env = append(env, fmt.Sprintf("ROWS_SECONDS=%.0f", r.limit(f).Seconds()+1))
	return append(args, w.program(l), r.String()), env
}

func openMPISettings(f fabric) []string {
	common := "OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_pml=ob1 OMPI_MCA_osc=^ucx PRTE_MCA_if_include=lo"
	if f == loopback {
		return strings.Fields(common + " OMPI_MCA_btl=self,tcp OMPI_MCA_btl_tcp_if_include=lo")
	}
	return strings.Fields(common + " OMPI_MCA_btl=self,sm")
}

func ucxSettings(f fabric) []string {
	return strings.Fields(map[fabric]string{
		oneHost:  "UCX_TLS=self,sm",
		loopback: "MPIR_CVAR_NOLOCAL=1 UCX_TLS=self,tcp UCX_NET_DEVICES=lo",
		softRoCE: "MPIR_CVAR_NOLOCAL=1 UCX_TLS=self,rc_verbs,ud_verbs UCX_NET_DEVICES=rxe0:1 UCX_IB_GID_INDEX=1",
	}[f])
}
