package conformance

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft-hpc/weft"
)

var messageChecks = []check{
	{"every length", everyLength},
	{"alloc buffers", allocBuffers},
	{"self", selfSends},
	{"order", messageOrder},
	{"tags", tagsSelect},
	{"wildcards", wildcards},
	{"shorter and longer", shorterAndLonger},
	{"unknown length", unknownLength},
	{"no rank", noRank},
	{"sendrecv", sendrecvRing},
	{"communicators", communicatorsAreApart},
}

// long is a length in bytes that no transport sends eagerly.
var long = scaled(1<<20+3, 300<<10)

// passRound sends src to the right and receives dst from the left, with the receive posted before
// the message is sent or after it has arrived.
func passRound(t *testing.T, c *weft.Comm, dst, src []byte, early bool) {
	t.Helper()
	left, right := neighbours(c)
	var status weft.Status
	var sent, received weft.Request
	if early {
		received = weft.Irecv(c, dst, left, 7, &status)
		barrier(t, c)
		sent = weft.Isend(c, src, right, 7)
	} else {
		sent = weft.Isend(c, src, right, 7)
		_, err := weft.Probe[byte](c, left, 7)
		ok(t, err)
		received = weft.Irecv(c, dst, left, 7, &status)
	}
	ok(t, weft.WaitAll(sent, received), "%d bytes", len(src))
	require.Equal(t, weft.Status{Source: left, Tag: 7, Count: len(dst)}, status)
}

func everyLength(t *testing.T, c *weft.Comm) {
	left, _ := neighbours(c)
	for _, n := range boundaries() {
		src, want := pattern[byte](n, c.Rank(), n), append(pattern[byte](n, left, n), 0)
		for _, early := range []bool{true, false} {
			dst := make([]byte, n+1)
			passRound(t, c, dst[:n], src, early)
			same(t, want, dst, "early=%v", early)
		}
	}
}

func allocBuffers(t *testing.T, c *weft.Comm) {
	left, _ := neighbours(c)
	src, want := pattern[byte](long, c.Rank()), pattern[byte](long, left)
	for _, from := range [][]byte{src, shared(t, c, src)} {
		for _, into := range [][]byte{make([]byte, long), shared(t, c, make([]byte, long))} {
			for i, n := range []int{8, 3000, 20_000, 70_000, long - 5} {
				clear(into)
				passRound(t, c, into[5:][:n], from[3:][:n], i%2 == 0)
				same(t, want[3:][:n], into[5:][:n])
			}
		}
	}
}

func selfSends(t *testing.T, c *weft.Comm) {
	for _, n := range []int{0, 8, 5000, long} {
		src, dst := pattern[byte](n, n), make([]byte, n)
		sent := weft.Isend(c, src, c.Rank(), 1)
		_, err := weft.Recv(c, dst, c.Rank(), 1)
		ok(t, err)
		ok(t, sent.Wait())
		same(t, src, dst)

		clear(dst)
		received := weft.Irecv(c, dst, weft.AnySource, 2, nil)
		ok(t, weft.Send(c, src, c.Rank(), 2))
		ok(t, received.Wait())
		same(t, src, dst)
	}
}

// Short messages must not overtake the long ones before them.
func messageOrder(t *testing.T, c *weft.Comm) {
	left, right := neighbours(c)
	lengths := slices.Repeat([]int{long, 1, 20_000, 0, 100, 70_000, 8}, scaled(8, 2))
	var sends []weft.Request
	for i, n := range lengths {
		sends = append(sends, weft.Isend(c, pattern[byte](n, c.Rank(), i), right, i%3))
	}
	buf := make([]byte, long)
	for i, n := range lengths {
		status, err := weft.Recv(c, buf, []int{left, weft.AnySource}[i%2], []int{i % 3, weft.AnyTag}[i/2%2])
		ok(t, err)
		require.Equal(t, weft.Status{Source: left, Tag: i % 3, Count: n}, status)
		same(t, pattern[byte](n, left, i), buf[:n])
	}
	ok(t, weft.WaitAll(sends...))

	// Receives match in the order in which they were posted, wildcard or not.
	got, receives := make([]int, 4), []weft.Request(nil)
	for i := range got {
		receives = append(receives, weft.Irecv(c, got[i:][:1], []int{weft.AnySource, left}[i%2], []int{5, weft.AnyTag}[i/2], nil))
	}
	barrier(t, c)
	for i := range got {
		ok(t, weft.Send(c, []int{i}, right, 5))
	}
	ok(t, weft.WaitAll(receives...))
	require.Equal(t, []int{0, 1, 2, 3}, got)
}

func tagsSelect(t *testing.T, c *weft.Comm) {
	left, right := neighbours(c)
	tags := []int{0, 1, 1 << 16, math.MaxInt32 - 1, math.MaxInt32}
	var sends []weft.Request
	for i := range tags {
		sends = append(sends, weft.Isend(c, tags[i:][:1], right, tags[i]))
	}
	for _, tag := range slices.Backward(tags) {
		got := []int{-1}
		status, err := weft.Recv(c, got, left, tag)
		ok(t, err)
		require.Equal(t, []int{tag, tag}, []int{got[0], status.Tag})
	}
	ok(t, weft.WaitAll(sends...))
}

func wildcards(t *testing.T, c *weft.Comm) {
	const each = 20
	for i := range each {
		if c.Rank() != 0 {
			ok(t, weft.Send(c, []int{c.Rank(), i}, 0, 100*c.Rank()+i))
		}
	}
	next := make([]int, c.Size())
	for n := 0; c.Rank() == 0 && n < each*(c.Size()-1); n++ {
		got := make([]int, 2)
		status, err := weft.Recv(c, got, weft.AnySource, weft.AnyTag)
		ok(t, err)
		require.Equal(t, []int{status.Source, next[status.Source]}, got)
		require.Equal(t, 100*got[0]+got[1], status.Tag)
		next[status.Source]++
	}
}

func shorterAndLonger(t *testing.T, c *weft.Comm) {
	left, right := neighbours(c)
	for _, n := range []int{2, 100, 20_000, long} {
		src, want := pattern[byte](n, c.Rank()), pattern[byte](n, left)
		for i, room := range []int{0, 1, n / 2, n - 1, n + 1, 2 * n} {
			dst, fits := make([]byte, 2*n), min(room, n)
			var status weft.Status
			var received weft.Request
			if i%2 == 0 {
				received = weft.Irecv(c, dst[:room], left, 0, &status)
			}
			barrier(t, c)
			sent := weft.Isend(c, src, right, 0)
			if barrier(t, c); i%2 != 0 {
				received = weft.Irecv(c, dst[:room], left, 0, &status)
			}
			if err := received.Wait(); room < n {
				require.ErrorIs(t, err, weft.ErrTruncated)
			} else {
				ok(t, err)
			}
			ok(t, sent.Wait(), "truncation is the receiver's error")
			require.Equal(t, weft.Status{Source: left, Count: fits}, status)
			same(t, want[:fits], dst[:fits])
			same(t, make([]byte, 2*n-fits), dst[fits:], "beyond the message or the buffer")
		}
	}
}

func unknownLength(t *testing.T, c *weft.Comm) {
	left, right := neighbours(c)
	for tag, n := range []int{0, 1, 3000, long / 8} {
		sent := weft.Isend(c, pattern[int64](n, c.Rank()), right, tag)
		want := weft.Status{Source: left, Tag: tag, Count: n}
		for range tag % 3 {
			status, err := weft.Probe[int64](c, weft.AnySource, weft.AnyTag)
			ok(t, err)
			require.Equal(t, want, status)
		}
		got, status, err := weft.RecvAlloc[int64](c, left, weft.AnyTag)
		ok(t, err)
		require.Equal(t, want, status)
		same(t, pattern[int64](n, left), got)
		ok(t, sent.Wait())
	}

	sent := weft.Isend(c, make([]byte, 12), right, 0)
	_, err := weft.Recv(c, make([]int64, 2), left, 0)
	require.ErrorIs(t, err, weft.ErrMismatch, "one and a half elements")
	ok(t, sent.Wait())
}

func noRank(t *testing.T, c *weft.Comm) {
	buf, none := []int{42}, weft.Status{Source: weft.NoRank, Tag: weft.AnyTag}
	ok(t, weft.Send(c, buf, weft.NoRank, 0))
	ok(t, weft.Isend(c, buf, weft.NoRank, 0).Wait())
	var statuses [5]weft.Status
	var errs [5]error
	statuses[0], errs[0] = weft.Recv(c, buf, weft.NoRank, 0)
	errs[1] = weft.Irecv(c, buf, weft.NoRank, 0, &statuses[1]).Wait()
	statuses[2], errs[2] = weft.Sendrecv(c, buf, weft.NoRank, buf, weft.NoRank, 0)
	statuses[3], errs[3] = weft.Probe[int](c, weft.NoRank, 0)
	_, statuses[4], errs[4] = weft.RecvAlloc[int](c, weft.NoRank, 0)
	require.Equal(t, repeat(none, 5), statuses[:])
	require.Zero(t, errs)
	require.Equal(t, []int{42}, buf)
}

func sendrecvRing(t *testing.T, c *weft.Comm) {
	left, right := neighbours(c)
	for _, n := range []int{0, 10, long} {
		buf := pattern[byte](n, c.Rank())
		status, err := weft.Sendrecv(c, buf, left, buf, right, 3)
		ok(t, err)
		require.Equal(t, weft.Status{Source: left, Tag: 3, Count: n}, status)
		same(t, pattern[byte](n, left), buf)
	}
}

func communicatorsAreApart(t *testing.T, c *weft.Comm) {
	left, right := neighbours(c)
	other := dup(t, c)
	sends := []weft.Request{weft.Isend(c, []int{1}, right, 0), weft.Isend(other, []int{2}, right, 0)}
	barrier(t, c)
	got := make([]int, 2)
	ok(t, weft.Irecv(other, got[1:], weft.AnySource, weft.AnyTag, nil).Wait())
	ok(t, weft.Irecv(c, got[:1], left, weft.AnyTag, nil).Wait())
	require.Equal(t, []int{1, 2}, got)
	ok(t, weft.WaitAll(sends...))

	// Equal keys keep the old order, and a negative color gives nil.
	color := []int{0, 5, -1}[c.Rank()%3]
	sub, err := c.Split(color, -c.Rank()/4)
	ok(t, err)
	defer sub.Close()
	if require.Equal(t, color < 0, sub == nil); sub != nil {
		var want []int
		for rank := c.Rank() % 3; rank < c.Size(); rank += 3 {
			want = append(want, rank)
		}
		slices.SortStableFunc(want, func(a, b int) int { return b/4 - a/4 })
		require.Equal(t, want, everyone(t, sub, c.Rank()))
	}

	host, err := c.SplitHost()
	ok(t, err)
	defer host.Close()
	leaders := everyone(t, c, everyone(t, host, c.Rank())[0])
	require.Len(t, slices.Compact(slices.Sorted(slices.Values(leaders))), max(current.hosts, 1))
}
