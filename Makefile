# `make help` lists the targets.

GO ?= go
WEFT := bin/weft
VERSION ?= $(shell git describe --always --dirty 2>/dev/null || echo source)
# The clusters' launchers are tested in network namespaces, which only root can make.
AS_ROOT = $(if $(filter 0,$(shell id -u)),,-exec sudo)

.PHONY: help build demo setup test test-quick test-host test-race test-rdma test-arm64 lint compare model rxe dist clean

help: ## list the targets
	@sed -n 's/^\([a-z0-9-]*\):.*## /\1\t/p' $(MAKEFILE_LIST) | expand -t 13

build: ## build the weft command into bin/
	$(GO) build -o bin/ ./cmd/weft

demo: build ## sort NAS IS class A on two ranks, and verify it
	$(GO) build -o bin/ ./examples/is
	$(WEFT) run -n 2 bin/is -class A

setup: ## install what the tests need (Debian; asks for root if anything is missing)
	scripts/setup

test: setup test-host test-race test-arm64 test-rdma ## every test

test-quick: ## the tests that need nothing but Go
	$(GO) test ./...

test-host: ## those, and the tests with real launchers and large inputs
	$(GO) test -tags integration $$($(GO) list -tags integration ./... | grep -v '/cmd/weft$$')
	$(GO) test -tags integration $(AS_ROOT) ./cmd/weft
	$(GO) -C tools test ./...

test-race: ## the conformance suite under the race detector
	$(GO) test -race ./internal/conformance

test-rdma: ## the RDMA tests: on this host's device, or on soft-RoCE in emulated guests
	scripts/test-rdma
	scripts/test-lossy

test-arm64: ## the kernels and part of the conformance suite for arm64, under qemu-user
	scripts/test-arm64

lint: ## golangci-lint and go vet, under every build tag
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
