package host

import (
	"crypto/rand"
	"net"
	"os"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// invite makes an invitation for processes 10, 20, 30 and so on.
func invite(members int) invitation {
	in := invitation{id: rand.Text(), token: [32]byte{1, 2, 3}, timeout: joinTimeout}
	for i := range members {
		in.members = append(in.members, 10*(i+1))
	}
	return in
}

type outcome struct {
	group *Group
	err   error
}

// start joins as the member of that index, in this process.
func start(in invitation, index int, wantCMA bool) <-chan outcome {
	done := make(chan outcome, 1)
	go func() {
		g, err := join(in, in.members[index], wantCMA)
		done <- outcome{g, err}
	}()
	return done
}

func joined(t testing.TB, pending ...<-chan outcome) (groups []*Group) {
	t.Helper()
	for _, done := range pending {
		o := <-done
		require.NoError(t, o.err)
		t.Cleanup(func() { assert.NoError(t, o.group.Close()) })
		groups = append(groups, o.group)
	}
	return groups
}

func joinAll(t testing.TB, members int) []*Group {
	t.Helper()
	in := invite(members)
	var pending []<-chan outcome
	for index := range members {
		pending = append(pending, start(in, index, true))
	}
	return joined(t, pending...)
}

func blamed(t *testing.T, done <-chan outcome, process int, reason string) {
	t.Helper()
	var failure *MemberError
	require.ErrorAs(t, (<-done).err, &failure)
	assert.Equal(t, process, failure.Process)
	assert.Contains(t, failure.Reason, reason)
}

func readable(t *testing.T, fd int) bool {
	t.Helper()
	for {
		n, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
		if err != unix.EINTR {
			require.NoError(t, err)
			return n == 1
		}
	}
}

// connect dials the hub until it listens.
func connect(t *testing.T, in invitation) (conn *net.UnixConn) {
	t.Helper()
	require.Eventually(t, func() bool {
		conn, _ = net.DialUnix("unixpacket", nil, in.address())
		return conn != nil
	}, time.Minute, time.Millisecond)
	t.Cleanup(func() { conn.Close() })
	return conn
}

func openDescriptors(t *testing.T) int {
	t.Helper()
	entries, err := os.ReadDir("/proc/self/fd")
	require.NoError(t, err)
	return len(entries)
}

func TestJoin(t *testing.T) {
	for _, members := range []int{1, 2, 3, maxBatch + 1} {
		groups := joinAll(t, members)
		for index, g := range groups {
			assert.Equal(t, index, g.Index)
			assert.True(t, g.CMA, g.CMARefusal)
			assert.NoError(t, g.CMARefusal)
			assert.Equal(t, groups[0].Crowded, g.Crowded)
			require.Len(t, g.Members, members)
			for i, m := range g.Members {
				assert.Equal(t, 10*(i+1), m.Process)
				assert.Equal(t, os.Getpid(), m.PID)
				assert.False(t, readable(t, m.Exit))
			}
			for _, fd := range g.descriptors {
				flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0)
				require.NoError(t, err)
				assert.Equal(t, unix.FD_CLOEXEC, flags)
			}
		}
		for _, g := range groups {
			require.NoError(t, g.Close())
		}
	}
}

func TestRingAndSilence(t *testing.T) {
	groups := joinAll(t, 3)
	own := groups[2].Members[2]
	Ring(groups[1].Members[2].Bell)
	Ring(groups[0].Members[2].Bell)
	assert.True(t, readable(t, own.Bell))
	assert.False(t, readable(t, own.Alarm))
	assert.False(t, readable(t, groups[1].Members[1].Bell))
	Silence(own.Bell)
	assert.False(t, readable(t, own.Bell))
	assert.Zero(t, testing.AllocsPerRun(100, func() {
		Silence(own.Alarm)
		Ring(own.Alarm)
	}))
}

func TestOneMemberTurnsCMAOff(t *testing.T) {
	in := invite(3)
	for _, g := range joined(t, start(in, 0, true), start(in, 1, true), start(in, 2, false)) {
		assert.False(t, g.CMA)
		assert.ErrorIs(t, g.CMARefusal, ErrCMAOff)
	}
}

func TestBadMembers(t *testing.T) {
	for _, members := range [][]int{nil, {2}, {1, 1}, {1, 3, 2}} {
		_, err := Join("job", [32]byte{}, 1, members, true)
		assert.ErrorContains(t, err, "must ascend")
	}
}

func TestStrangersDoNotBlockTheJob(t *testing.T) {
	in := invite(2)
	first := start(in, 0, true)
	var oldest *net.UnixConn
	for i := range 3 * maxStrangers {
		conn := connect(t, in)
		if i == 0 {
			oldest = conn
		} else if i%4 == 0 {
			garbage := make([]byte, []int{1, claimSize + proofSize, 100_000}[i%3])
			_, _, _ = conn.WriteMsgUnix(garbage, unix.UnixRights(0), nil)
		}
	}
	require.NoError(t, oldest.SetReadDeadline(time.Now().Add(joinTimeout/2)))
	var err error
	for err == nil {
		_, err = oldest.Read(make([]byte, challengeSize))
	}
	assert.True(t, isHangUp(err), "the hub must drop silent strangers, but: %v", err)

	impostor := in
	impostor.token[0]++
	blamed(t, start(impostor, 1, true), 20, "token")
	joined(t, first, start(in, 1, true))
}

func TestSpokeChecksTheHub(t *testing.T) {
	in := invite(2)
	listener, err := net.ListenUnix("unixpacket", in.address())
	require.NoError(t, err)
	defer listener.Close()
	blamed(t, start(in, 0, true), 10, "same identity")

	done := start(in, 1, true)
	conn, err := listener.AcceptUnix()
	require.NoError(t, err)
	defer conn.Close()
	_, err = conn.Write(newChallenge())
	require.NoError(t, err)
	answer := make([]byte, claimSize+proofSize)
	_, err = conn.Read(answer)
	require.NoError(t, err)
	assert.NotContains(t, string(answer), string(in.token[:]))
	_, err = conn.Write(answer[claimSize:]) // Its own proof must not pass for the hub's.
	require.NoError(t, err)
	blamed(t, done, 20, "token")
}

func TestMemberNeverComes(t *testing.T) {
	in := invite(3)
	in.timeout = 3 * time.Second
	hubless := in
	hubless.id += "other"
	lonely, first, second := start(hubless, 1, true), start(in, 0, true), start(in, 1, true)
	blamed(t, lonely, 10, "nothing came")
	blamed(t, first, 30, "nothing came")
	blamed(t, second, 30, "nothing came")
}

func TestMemberDiesWhileOthersAreAwaited(t *testing.T) {
	in := invite(4)
	in.timeout = time.Hour
	first, second := start(in, 0, true), link{connect(t, in)}
	require.NoError(t, in.enter(second.UnixConn, 1))
	require.NoError(t, second.send([]record{{}}, time.Now().Add(time.Hour)))
	victim := connect(t, in)
	require.NoError(t, in.enter(victim, 2))
	victim.Close()
	_, err := second.receive(1)
	assert.Equal(t, &MemberError{30, reasonGone}, err)
	blamed(t, first, 30, reasonGone)
}

func TestHubDies(t *testing.T) {
	for _, afterHandshake := range []bool{false, true} {
		in := invite(2)
		in.timeout = time.Hour
		listener, err := net.ListenUnix("unixpacket", in.address())
		require.NoError(t, err)
		done := start(in, 1, true)
		conn, err := listener.AcceptUnix()
		require.NoError(t, err)
		if afterHandshake {
			_, err = in.admit(conn)
			require.NoError(t, err)
		}
		listener.Close()
		conn.Close()
		blamed(t, done, 10, reasonGone)
	}
}

func TestTwoProcessesWithOneNumber(t *testing.T) {
	in := invite(3)
	first, twin, other := start(in, 0, true), start(in, 1, true), start(in, 1, true)
	blamed(t, twin, 20, "two processes")
	blamed(t, other, 20, "two processes")
	blamed(t, start(in, 2, true), 20, "two processes") // A latecomer learns the reason too.
	blamed(t, first, 20, "two processes")
}

func TestNothingIsLeft(t *testing.T) {
	require.NoError(t, joinAll(t, 2)[0].Close()) // The runtime's poller opens descriptors once.
	before, mapped := openDescriptors(t), heapMappings(t)
	for _, g := range joinAll(t, 4) {
		_, err := g.Heap.Map(g.Heap.Home(0), HomeSize)
		require.NoError(t, err)
		require.NoError(t, g.Close())
	}
	TestTwoProcessesWithOneNumber(t)
	assert.Equal(t, before, openDescriptors(t))
	assert.Equal(t, mapped, heapMappings(t))
}

func TestWrongPIDIsNeverTrusted(t *testing.T) {
	g := joinAll(t, 1)[0]
	own := g.newProfile(true)
	require.NoError(t, g.verify([]profile{own}))
	own.Nonce[0]++ // as if the PID and address were those of a process in another namespace
	assert.ErrorContains(t, g.verify([]profile{own}), "PID namespace")
}

func TestCommonAncestor(t *testing.T) {
	pid, ok := commonAncestor([]lineage{{30, 20, 10, 5}, {31, 21, 10, 5}, {32, 10, 5}})
	assert.True(t, ok)
	assert.EqualValues(t, 10, pid)
	_, ok = commonAncestor([]lineage{{30, 20, 1}, {31, 21, 1}})
	assert.False(t, ok, "init must never be named")
	own := ownLineage()
	assert.EqualValues(t, os.Getpid(), own[0])
	assert.NotContains(t, own, int32(1))
}

func FuzzDecodePacket(f *testing.F) {
	packet, _ := encodeRecords([]record{{[]byte("abc"), []int{0, 1}}, {}})
	f.Add(packet, uint8(2))
	f.Add(encodeFailure(&MemberError{3, "why"}), uint8(0))
	f.Fuzz(func(t *testing.T, packet []byte, count uint8) {
		descriptors := make([]int, count)
		if records, err := decodePacket(packet, descriptors); err == nil {
			again, passed := encodeRecords(records)
			require.NotEmpty(t, records)
			require.Equal(t, packet, again)
			require.True(t, slices.Equal(descriptors, passed))
		}
	})
}

func BenchmarkJoinTwo(b *testing.B) {
	for b.Loop() {
		in := invite(2)
		var members sync.WaitGroup
		for _, self := range in.members {
			members.Go(func() {
				if g, err := join(in, self, true); assert.NoError(b, err) {
					g.Close()
				}
			})
		}
		members.Wait()
	}
}
