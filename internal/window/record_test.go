package window

import (
	"bytes"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft-hpc/weft/internal/kernel"
	"github.com/weft-hpc/weft/internal/mem"
)

var fuzzedElements = []element{{8, kernel.Int64}, {1, kernel.Uint8}, {16, kernel.Complex128}, {size: 3}, {}}

func someBatch() (b []byte) {
	b = appendRecord(b, record{code: put, offset: 8, length: 3}, []byte{1, 2, 3})
	b = appendRecord(b, record{code: getAccumulate, op: kernel.Sum, offset: 8, length: 8}, []byte{1, 1, 1, 1, 0, 0, 0, 0})
	b = appendRecord(b, record{code: compareAndSwap, offset: 11, length: 1}, []byte{1, 9})
	b = appendRecord(b, record{code: get, offset: 8, length: 4}, nil)
	return appendRecord(b, record{code: signal, offset: Signals - 1}, nil)
}

// listing returns a batch of one record that lists runs.
func listing(r record, offsets ...int) []byte {
	r.listed = uint16(len(offsets))
	return appendRecord(nil, r, slices.Concat(mem.Bytes(offsets), bytes.Repeat([]byte{7}, r.operandSize())))
}

func TestBatchRunsInOrder(t *testing.T) {
	results, data := make([]byte, 13), make([]byte, 16)
	steps, err := parseBatch(nil, someBatch(), results)
	require.NoError(t, err)
	for _, s := range steps {
		if require.True(t, s.valid(fuzzedElements[0], len(data))); s.code.onData() {
			s.execute(kernel.Int64, data[s.offset:s.end()], s.operand, s.result)
		}
	}
	require.Equal(t, []byte{1, 2, 3, 0, 0, 0, 0, 0, 1, 2, 3, 4, 9}, results)

	_, err = parseBatch(nil, someBatch(), results[1:])
	require.ErrorIs(t, err, errMalformed, "too little room for the results")
	_, err = parseBatch(nil, someBatch()[:recordSize+3], results)
	require.ErrorIs(t, err, errMalformed, "an operand without its padding")
}

// A batch that is accepted can be executed, and changes only the bytes that its steps name.
func FuzzBatch(f *testing.F) {
	for i := range fuzzedElements {
		f.Add(someBatch(), uint8(13), uint8(i))
		f.Add(listing(record{code: accumulate, op: kernel.Sum, length: 16}, 32, 0, 32), uint8(0), uint8(i))
		f.Add(listing(record{code: put, length: 3}, 93, 1), uint8(0), uint8(i))
		f.Add(listing(record{code: get, length: 8}, 88, 0), uint8(16), uint8(i))
		f.Add(appendRecord(nil, record{code: get, offset: ^uint64(0), length: 2}, nil), uint8(2), uint8(i))
		f.Add(appendRecord(nil, record{code: accumulate, op: kernel.Replace, length: 6}, make([]byte, 6)), uint8(0), uint8(i))
	}
	f.Fuzz(func(t *testing.T, batch []byte, fetched, which uint8) {
		e, data := fuzzedElements[int(which)%len(fuzzedElements)], slices.Repeat([]byte{0xa5}, 96)
		steps, err := parseBatch(nil, batch, make([]byte, fetched))
		for _, s := range steps {
			if err != nil || !s.valid(e, len(data)) || !s.code.onData() {
				continue
			}
			want := slices.Clone(data)
			if s.applyTo(e.typ, data); s.listed > 0 {
				fetched := slices.Clone(s.result)
				for run := range s.offsets {
					one := s.run(run)
					one.applyTo(e.typ, want)
				}
				require.Equal(t, [2][]byte{want, s.result}, [2][]byte{data, fetched}, "%+v, against a run at a time", s.record)
				continue
			}
			if !bytes.Equal(s.result, want[s.offset:][:len(s.result)]) {
				t.Fatalf("%+v did not fetch what was there", s.record)
			}
			if s.writes() {
				copy(want[s.offset:s.end()], data[s.offset:])
			}
			require.Equal(t, want, data, "%+v", s.record)
		}
	})
}
