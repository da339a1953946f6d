# `make help` lists the targets.

GO ?= go
WEFT := bin/weft
VERSION ?= $(shell git describe --always --dirty 2>/dev/null || echo source)
# make lint vets everything once. Left on, vet would analyse the standard library in every configuration.
TEST = $(GO) test -vet=off

.PHONY: help build demo setup test test-quick test-host test-race test-install test-arm64 test-rdma \
	test-cluster lint compare model rxe dist clean
.NOTPARALLEL:

help: ## list the targets
	@sed -n 's/^\([a-z0-9-]*\):.*## /\1\t/p' $(MAKEFILE_LIST) | expand -t 14

build: ## build the weft command into bin/
	$(GO) build -o bin/ ./cmd/weft

demo: build ## sort NAS IS class A on two ranks, and verify it
	$(GO) build -o bin/ ./examples/is
	$(WEFT) run -n 2 bin/is -class A

setup: ## install what the tests need (Debian; asks for root if anything is missing)
	scripts/setup

test: setup test-host test-race test-install test-arm64 test-rdma ## every test that one machine can run

test-quick: ## the tests that need nothing but Go
	$(GO) test ./...

# The clusters' launchers are tested in network namespaces, which only root can make.
test-host: ## those, and the tests with real launchers and large inputs
ifeq ($(shell id -u),0)
	$(TEST) -tags integration ./...
else
	$(TEST) -tags integration $$($(GO) list -tags integration ./... | grep -v '/cmd/weft$$')
	$(TEST) -tags integration -exec sudo ./cmd/weft
endif
	$(TEST) -tags cardmodel -run TestOffloaded ./internal/conformance
	$(GO) -C tools test -vet=off ./...

test-race: ## the conformance suite under the race detector
	$(TEST) -race ./internal/conformance

test-install: ## install Weft into a new module, from git and from an archive, and run it
	scripts/test-install

test-arm64: ## the kernels and part of the conformance suite for arm64, under qemu-user
	scripts/test-arm64

test-rdma: ## the RDMA tests: on this host's device, or on soft-RoCE in emulated guests
	scripts/test-rdma -vet=off
	scripts/test-lossy

test-cluster: ## the conformance suite between two hosts: LAUNCH="srun --mpi=pmi2 -N 2 -n 4"
	scripts/test-cluster $(LAUNCH)

lint: ## golangci-lint, under every build tag
	scripts/lint

compare: ## time Weft beside Open MPI, MPICH and MVAPICH, and draw the chart
	$(GO) run ./benchmarks/compare -svg docs/performance.svg $(FLAGS)

model: ## print the modelled times of the collectives at 1,024 to 65,536 ranks
	$(GO) run ./internal/loggp/report

rxe: ## add a soft-RoCE device to this host
	scripts/rxe $(INTERFACE)

dist: ## pack the committed source into dist/
	mkdir -p dist
	git archive --prefix=weft/ -o dist/weft-$(VERSION).tar.gz HEAD

clean: ## remove what the build made
	rm -rf bin dist
