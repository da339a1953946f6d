// Package conformance holds the one suite that checks Weft's semantics through its public interface,
// with real processes, on every transport. It has only tests.
//
//	go test ./internal/conformance                    shared memory, TCP, ghosts and WEFT_CHECK
//	go test -tags integration ./internal/conformance  also 2 GiB transfers and 128 ranks
//	scripts/test-rdma ./internal/conformance          rc, ud and hybrid
//
// Subtests are named TestConformance/SETUP/AREA/CHECK, and WEFT_ settings reach the ranks. The other
// tests need a job to themselves, or compare jobs. Under the race detector and the tag rdma, sizes and
// counts are smaller, and what measures time or memory is left out.
//
// The setup "mixed" runs on a launcher's own ranks, if there are two on each of two hosts. So do
// "rc", "ud" and "hybrid" under the tag rdma, if WEFT_NETWORK names them:
//
//	go test -c ./internal/conformance
//	srun --mpi=pmi2 -N 2 -n 4 ./conformance.test -test.run TestConformance/mixed
package conformance
