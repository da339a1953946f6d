package cma

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"
	"syscall"
	"unsafe"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// A Cause is a reason for which the kernel refuses access to a process.
type Cause uint8

// The causes. The message of a [Refusal] gives the cure for each.
const (
	SecurityModule Cause = iota // none of the others, which leaves SELinux, AppArmor or the like
	Seccomp                     // a filter blocks the system calls
	Unsupported                 // the kernel lacks them
	NoProcess                   // it has exited, or is in another PID namespace
	OtherUser                   // it runs as another user or group
	UserNamespace               // it is in another user namespace
	NotDumpable                 // it is not dumpable, or has capabilities that the caller lacks
	Yama                        // Yama's scope is 1, and it has not named a tracer of ours
	YamaStrict                  // Yama's scope is 2 or 3
)

var explanations = [...]string{
	SecurityModule: "a security module such as SELinux or AppArmor forbids it; allow ptrace between these processes in its policy",
	Seccomp: "a seccomp filter blocks process_vm_readv or process_vm_writev; allow both in the container's profile " +
		"(with Docker, --cap-add SYS_PTRACE does)",
	Unsupported: "this kernel has no cross-memory attach; use one built with CONFIG_CROSS_MEMORY_ATTACH",
	NoProcess: "it has exited or is in another PID namespace; run the processes in one " +
		"(with Docker, --pid container:NAME)",
	OtherUser:     "it runs as another user or group; run both as the same, or give this one CAP_SYS_PTRACE",
	UserNamespace: "it is in another user namespace; start the processes inside one namespace, not one each",
	NotDumpable: "it is not dumpable or has more capabilities; remove set-user-ID bits and file capabilities from its " +
		"program, or have it call prctl(PR_SET_DUMPABLE, 1)",
	Yama: "Yama lets only its ancestors in (kernel.yama.ptrace_scope is 1); have it name a common ancestor " +
		"with prctl(PR_SET_PTRACER)",
	YamaStrict: "Yama forbids it (kernel.yama.ptrace_scope is 2 or 3); set that to 1, which from 3 takes a reboot",
}

// A Refusal says why a process cannot be accessed.
type Refusal struct {
	PID   int
	Cause Cause
	Errno syscall.Errno
}

// Error gives the cause and the cure.
func (r *Refusal) Error() string {
	return fmt.Sprintf("cma: no access to process %d (%v): %s", r.PID, r.Errno, explanations[r.Cause])
}

// Unwrap returns the Errno, for errors.Is.
func (r *Refusal) Unwrap() error { return r.Errno }

// Probe returns nil if the caller may read and write the memory of process pid, and otherwise a *[Refusal].
// It changes nothing in that process. The kernel gives no reasons, so the Cause is inferred from /proc.
func Probe(pid int) error {
	if errno := probeCalls(); errno != 0 {
		if mode, _ := unix.PrctlRetInt(unix.PR_GET_SECCOMP, 0, 0, 0, 0); mode == 0 && errno == unix.ENOSYS {
			return &Refusal{pid, Unsupported, errno}
		}
		return &Refusal{pid, Seccomp, errno}
	}
	// The kernel checks the right before the address, and writing takes the same right as reading.
	switch errno := errnoOf(Read(pid, make([]byte, 1), 0)); errno {
	case 0, unix.EFAULT:
		return nil
	case unix.ESRCH:
		return &Refusal{pid, NoProcess, errno}
	default:
		return &Refusal{pid, whyForbidden(pid), errno}
	}
}

// probeCalls tries both system calls on this process, to which it always has the right.
func probeCalls() syscall.Errno {
	var pinner runtime.Pinner
	defer pinner.Unpin()
	target := new(byte)
	pinner.Pin(target)
	local, remote := make([]byte, 1), uintptr(unsafe.Pointer(target))
	return errnoOf(errors.Join(Read(os.Getpid(), local, remote), Write(os.Getpid(), local, remote)))
}

func errnoOf(err error) syscall.Errno {
	errno, _ := errors.AsType[syscall.Errno](err)
	return errno
}

// whyForbidden follows the order of the kernel's checks, as ptrace(2) lists them.
func whyForbidden(pid int) Cause {
	// Reading this link takes the same checks of credentials as attaching, but Yama does not guard it.
	if _, err := os.Readlink(fmt.Sprintf("/proc/%d/ns/user", pid)); err == nil {
		scope, _ := os.ReadFile("/proc/sys/kernel/yama/ptrace_scope")
		switch strings.TrimSpace(string(scope)) {
		case "1":
			return Yama
		case "2", "3":
			return YamaStrict
		}
		return SecurityModule
	}
	// The files of a process that is not dumpable belong to root.
	var file unix.Stat_t
	switch {
	case !hasOurCredentials(pid):
		return OtherUser
	case unix.Stat(fmt.Sprintf("/proc/%d/status", pid), &file) == nil && int(file.Uid) != os.Getuid():
		return NotDumpable
	case !mapsEveryUser("/proc/self/uid_map") || !mapsEveryUser(fmt.Sprintf("/proc/%d/uid_map", pid)):
		return UserNamespace
	}
	return NotDumpable
}

// hasOurCredentials reports whether the real, effective and saved IDs of a process are our real ones.
func hasOurCredentials(pid int) bool {
	process, err := procfs.NewProc(pid)
	if err != nil { // The option hidepid hides other users' processes.
		return false
	}
	status, err := process.NewStatus()
	user, group := uint64(os.Getuid()), uint64(os.Getgid())
	return err == nil && [3]uint64(status.UIDs[:3]) == [3]uint64{user, user, user} &&
		[3]uint64(status.GIDs[:3]) == [3]uint64{group, group, group}
}

// mapsEveryUser reports whether a uid_map is like that of the initial user namespace.
func mapsEveryUser(path string) bool {
	ranges, err := os.ReadFile(path)
	return err != nil || strings.HasSuffix(string(ranges), " 4294967295\n")
}
