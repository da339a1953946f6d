package main

import (
	"fmt"
	"os"
	"runtime"
	"runtime/debug"

	"github.com/weft-hpc/weft/internal/transport"
)

const versionUsage = `Usage: weft version

Prints the version of Weft, of its wire format and of Go. All ranks of a job need the same wire format.
`

func versionCommand(args []string) int {
	if len(args) == 1 && asksForHelp(args[0]) {
		fmt.Print(versionUsage)
		return 0
	}
	if len(args) > 0 {
		fmt.Fprint(os.Stderr, versionUsage)
		return exitUsage
	}
	version, cgo := "(devel)", "without cgo"
	if info, ok := debug.ReadBuildInfo(); ok {
		version = info.Main.Version
		for _, setting := range info.Settings {
			if setting.Key == "CGO_ENABLED" && setting.Value == "1" {
				cgo = "with cgo"
			}
		}
	}
	fmt.Printf("weft %s, wire format %d, %s %s/%s %s\n",
		version, transport.WireVersion, runtime.Version(), runtime.GOOS, runtime.GOARCH, cgo)
	return 0
}
