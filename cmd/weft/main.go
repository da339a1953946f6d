// Command weft starts, measures and diagnoses programs that use Weft. Run "weft help" for its
// commands.
package main

import (
	"fmt"
	"io"
	"os"
	"slices"
)

// exitUsage is the status for a command line that makes no sense.
const exitUsage = 2

// A command takes the arguments after its name and returns the exit status. It answers --help.
type command struct {
	name, summary string
	main          func(args []string) int
}

var commands = []command{
	{"run", "start a program on several ranks of this machine", runCommand},
	{"doctor", "say what this host offers, and what to fix", doctorCommand},
	{"bench", "measure latency, bandwidth and overlap", benchCommand},
	{"trace", "merge the files of WEFT_TRACE into a timeline", traceCommand},
	{"version", "print the version and how it was built", versionCommand},
}

func main() { os.Exit(dispatch(os.Args[1:])) }

func dispatch(args []string) int {
	if len(args) == 0 {
		printCommands(os.Stderr)
		return exitUsage
	}
	name, args := args[0], args[1:]
	switch {
	case asksForHelp(name):
		if len(args) == 0 || asksForHelp(args[0]) {
			printCommands(os.Stdout)
			return 0
		}
		name, args = args[0], []string{"--help"}
	case name == "-version", name == "--version":
		name = "version"
	}
	i := slices.IndexFunc(commands, func(c command) bool { return c.name == name })
	if i < 0 {
		fmt.Fprintf(os.Stderr, "weft: %q is not a command\n\n", name)
		printCommands(os.Stderr)
		return exitUsage
	}
	return commands[i].main(args)
}

func asksForHelp(arg string) bool {
	return slices.Contains([]string{"help", "-h", "-help", "--help"}, arg)
}

func printCommands(w io.Writer) {
	fmt.Fprint(w, "Usage: weft COMMAND [ARGUMENTS]\n\nCommands:\n")
	for _, c := range commands {
		fmt.Fprintf(w, "  %-9s%s\n", c.name, c.summary)
	}
	fmt.Fprint(w, "\n\"weft help COMMAND\" describes one.\n")
}
