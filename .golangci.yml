version: "2"
linters:
  default: standard
  enable:
    - copyloopvar
    - depguard
    - errorlint
    - gocritic
    - intrange
    - misspell
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usetesting
  exclusions:
    presets: [std-error-handling]
  settings:
    staticcheck:
      # The defaults, without QF1008: naming an embedded part says which part is meant.
      checks: [all, -ST1000, -ST1003, -ST1016, -ST1020, -ST1021, -ST1022, -QF1008]
    # Imports point downwards, through the layers of docs/architecture.md. Tests may look upwards.
    depguard:
      rules:
        # Whatever no other layer lists is a foundation, so a new package has to choose its layer.
        foundations:
          files:
            - "!${base-path}/*.go"
            - "!${base-path}/{benchmarks,cmd,examples,nbc,offload,rma,tools,wefttest}/**"
            - "!${base-path}/internal/{bench,core,mcast,offloaded,window}/**"
            - "!${base-path}/internal/{board,boot,doctor,fabric,host,launch,loggp,network,reach}/**"
            - "!${base-path}/internal/transport/*/**"
            - "!$test"
          list-mode: lax
          allow:
            - github.com/weft-hpc/weft/csrc
            - github.com/weft-hpc/weft/internal/kernel
          deny:
            - { pkg: github.com/weft-hpc/weft, desc: a foundation stands alone }
        machinery:
          files:
            - "${base-path}/internal/{board,boot,doctor,fabric,host,launch,loggp,network,reach,transport}/**"
            - "${base-path}/offload/**"
            - "!$test"
          list-mode: lax
          deny:
            - { pkg: github.com/weft-hpc/weft/internal/core, desc: the engine is above }
        below-the-services:
          files:
            - "${base-path}/{internal,offload}/**"
            - "!${base-path}/internal/bench/**"
            - "!$test"
          list-mode: lax
          deny:
            - { pkg: github.com/weft-hpc/weft/internal/mcast, desc: only the interface uses a service }
            - { pkg: github.com/weft-hpc/weft/internal/offloaded, desc: only the interface uses a service }
            - { pkg: github.com/weft-hpc/weft/internal/window, desc: only the interface uses a service }
            - { pkg: github.com/weft-hpc/weft$, desc: the interface is above }
            - { pkg: github.com/weft-hpc/weft/nbc, desc: the interface is above }
            - { pkg: github.com/weft-hpc/weft/rma, desc: the interface is above }
        below-the-programs:
          files:
            - "!${base-path}/{benchmarks,cmd,examples,tools,wefttest}/**"
            - "!$test"
          list-mode: lax
          deny:
            - { pkg: github.com/weft-hpc/weft/examples, desc: programs are above }
            - { pkg: github.com/weft-hpc/weft/internal/bench, desc: programs are above }
            - { pkg: github.com/weft-hpc/weft/wefttest, desc: programs are above }
        no-named-transport:
          files:
            - "${base-path}/*.go"
            - "${base-path}/{nbc,rma}/**"
            - "${base-path}/internal/{mcast,window}/**"
            - "!$test"
          list-mode: lax
          deny:
            - { pkg: github.com/weft-hpc/weft/internal/network, desc: ask the engine what a peer's transport can do }
            - { pkg: github.com/weft-hpc/weft/internal/transport/, desc: ask the engine what a peer's transport can do }
        examples:
          files: ["${base-path}/examples/**"]
          list-mode: lax
          deny:
            - { pkg: github.com/weft-hpc/weft/internal, desc: an example uses only what users can }
        light-library:
          files:
            - "!${base-path}/{benchmarks,examples,tools,wefttest}/**"
            - "!${base-path}/internal/transport/transporttest/**"
            - "!$test"
          list-mode: strict
          allow:
            - $gostd
            - github.com/Mellanox/rdmamap
            - github.com/prometheus/procfs
            - github.com/weft-hpc/weft
            - golang.org/x/sys
        unsafe:
          files:
            - "!${base-path}/{cma,csrc,verbs}/**"
            - "!${base-path}/internal/{board,host,kernel,mem}/**"
            - "!${base-path}/internal/transport/{rc,shm,tcp,ud/reliable}/**"
            - "!${base-path}/internal/transport/hybrid/memory_test.go"
            - "!${base-path}/offload/{device.go,cardmodel/**,internal/mlx5/**}"
          list-mode: lax
          deny:
            - { pkg: unsafe, desc: use internal/mem }
formatters:
  enable: [gofmt, goimports]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
