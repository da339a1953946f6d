// Package progress decides who moves data while the program computes.
//
// Programs need only [Mode], for rma.Window.SetProgress and weft.WithProgress, and [Counters], from
// weft.Comm.Stats. [Sleeper] and [Profile] are the mechanisms behind them.
//
// Whatever the mode, a rank that waits also does the work of its computing neighbours on the same
// host. The modes matter for the steps that only the owner's side can take: answering the network,
// matching a message, starting the next round of a collective.
package progress

import (
	"strconv"
	"time"
)

// Mode says who serves a rank while it computes. The zero Mode is Adaptive.
type Mode uint8

const (
	// Adaptive follows the program's phases. While its absences from Weft are long, the helper or a
	// ghost stands by. While they are short, the program's own calls do the work, at no extra cost.
	Adaptive Mode = iota

	// Caller makes progress only inside Weft's calls.
	Caller

	// Helper has a sleeping goroutine stand by whenever the program leaves Weft.
	Helper

	// Ghost sends one-sided operations from other hosts to a ghost process on the target's host,
	// which is outside the target's scheduler and collector. It needs WEFT_GHOSTS.
	Ghost
)

var modeNames = [...]string{Adaptive: "adaptive", Caller: "caller", Helper: "helper", Ghost: "ghost"}

// String returns the mode's name in WEFT_PROGRESS.
func (m Mode) String() string {
	if int(m) < len(modeNames) {
		return modeNames[m]
	}
	return "Mode(" + strconv.Itoa(int(m)) + ")"
}

// Counters say who has made a rank's progress.
type Counters struct {
	// Polls that found work, by who made them.
	ByCaller, ByHelper uint64

	// Computing is the phase that the rank is thought to be in. It has changed Switches times, last
	// at LastSwitch.
	Computing  bool
	Switches   uint64
	LastSwitch time.Time
}
