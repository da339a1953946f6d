package boot

import (
	"fmt"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// checkDescriptors refuses a limit under which a job of that size might run out of descriptors half
// way, when a peer can no longer be told why. A large job seldom connects every pair, so it is held
// only to what fits the usual limit of 1,024.
func checkDescriptors(size int) error {
	const own, perPeer, mostPeers = 24, 4, 192
	var limit unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_NOFILE, &limit); err != nil {
		return fmt.Errorf("reading the limit on open files: %w", err)
	}
	need := own + perPeer*min(size, mostPeers)
	if self, err := procfs.Self(); err == nil {
		open, _ := self.FileDescriptorsLen() // without /proc, the program's own go uncounted
		need += open
	}
	if limit.Cur < uint64(need) {
		return fmt.Errorf("it may open only %d files, too few for a job of %d: raise `ulimit -n` to %d or more", limit.Cur, size, need)
	}
	return nil
}
