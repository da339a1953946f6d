package host

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"github.com/weft-hpc/weft/cma"
)

// ErrCMAOff is a Group's CMARefusal when a member did not want cross-memory attach.
var ErrCMAOff = errors.New("cross-memory attach is turned off")

// A verdict is a record that is empty if its member reaches all the others, and else one of these
// and the reason.
const (
	verdictRefused = iota
	verdictNeedsTracer
)

// agreeOnCMA sets CMA and CMARefusal. It always takes a round, which confirms that every member has joined.
func (g *Group) agreeOnCMA(m meeting, profiles []profile) error {
	curable, err := g.vote(m, profiles)
	if err == nil && curable {
		if err = g.nameTracer(m); err == nil {
			_, err = g.vote(m, profiles)
		}
	}
	if !g.CMA {
		g.forgetTracer()
	}
	return err
}

// vote shares the members' verdicts, and reports whether only Yama stands in the way.
func (g *Group) vote(m meeting, profiles []profile) (curable bool, err error) {
	var own []byte
	refusal := g.verify(profiles)
	if refusal != nil {
		own = clip(fmt.Sprintf("%cprocess %d cannot use cross-memory attach: %v", verdictRefused, g.Members[g.Index].Process, refusal))
		if r, ok := errors.AsType[*cma.Refusal](refusal); ok && r.Cause == cma.Yama {
			own[0] = verdictNeedsTracer
		}
	}
	verdicts, err := m.share(record{data: own})
	if err != nil {
		return false, err
	}
	verdicts = slices.DeleteFunc(verdicts, func(r record) bool { return len(r.data) == 0 })
	g.CMA, g.CMARefusal = len(verdicts) == 0, refusal
	if g.CMA || errors.Is(refusal, ErrCMAOff) {
		return false, nil
	}
	final := slices.IndexFunc(verdicts, func(r record) bool { return r.data[0] != verdictNeedsTracer })
	g.CMARefusal = errors.New(string(verdicts[max(final, 0)].data[1:]))
	return final < 0, nil
}

// verify reads every member's nonce, which proves both the right to its memory and that its PID is its own.
func (g *Group) verify(profiles []profile) error {
	if slices.ContainsFunc(profiles, func(p profile) bool { return !p.WantCMA }) {
		return ErrCMAOff
	}
	if err := cma.Probe(os.Getpid()); err != nil { // Reading alone would miss a filter on writing.
		return err
	}
	for i, member := range g.Members {
		var nonce [16]byte
		if cma.Read(member.PID, nonce[:], uintptr(profiles[i].NonceAddress)) == nil && nonce == profiles[i].Nonce {
			continue
		}
		if err := cma.Probe(member.PID); err != nil && member.PID != 0 {
			return err
		}
		return &cma.Refusal{PID: int(profiles[i].PID), Cause: cma.NoProcess, Errno: unix.ESRCH}
	}
	return nil
}

// nameTracer lets the descendants of the job's launcher past Yama, and returns once all members have.
// If there is no launcher to name or the kernel declines, the next vote fails.
func (g *Group) nameTracer(m meeting) error {
	own, _ := binary.Append(nil, binary.NativeEndian, ownLineage())
	records, err := m.share(record{data: own})
	if err != nil {
		return err
	}
	lineages := make([]lineage, len(records))
	for i, r := range records {
		if _, err := binary.Decode(r.data, binary.NativeEndian, lineages[i][:]); err != nil {
			return &MemberError{g.Members[i].Process, errMalformed.Error()}
		}
	}
	if launcher, ok := commonAncestor(lineages); ok {
		g.namedTracer = unix.Prctl(unix.PR_SET_PTRACER, uintptr(launcher), 0, 0, 0) == nil
	}
	_, err = m.share(record{})
	return err
}

func (g *Group) forgetTracer() {
	if g.namedTracer {
		_ = unix.Prctl(unix.PR_SET_PTRACER, 0, 0, 0, 0)
		g.namedTracer = false
	}
}

// A lineage is the PID of a process and of its nearest ancestors short of init, padded with zeros.
type lineage [16]int32

func ownLineage() (l lineage) {
	pid := os.Getpid()
	// A /proc mounted for another PID namespace would give the numbers of strangers.
	if self, err := procfs.Self(); err != nil || self.PID != pid {
		return l
	}
	for i := 0; i < len(l) && pid > 1; i++ {
		l[i] = int32(pid)
		process, err := procfs.NewProc(pid)
		if err != nil {
			break
		}
		stat, err := process.Stat()
		if err != nil {
			break
		}
		pid = stat.PPID
	}
	return l
}

func commonAncestor(lineages []lineage) (pid int32, ok bool) {
	for _, pid := range lineages[0] {
		if pid > 1 && !slices.ContainsFunc(lineages, func(l lineage) bool { return !slices.Contains(l[:], pid) }) {
			return pid, true
		}
	}
	return 0, false
}
