package mlx5

import (
	"errors"
	"fmt"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/weft-hpc/weft/offload/internal/devx"
)

// recordBytes gives a doorbell record a cache line.
const recordBytes = 64

// shared is a firmware object with the memory that it shares with us: its rings from the start, and
// after them its doorbell record.
type shared struct {
	device devx.Device
	memory []byte
	record int    // the record's offset
	id     uint32 // the memory's
	pinned devx.Object
	object devx.Object // zero until created
	number uint32
}

func share(device devx.Device, ringBytes int) (shared, error) {
	page := unix.Getpagesize()
	memory, err := unix.Mmap(-1, 0, (ringBytes+recordBytes+page-1)/page*page, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err != nil {
		return shared{}, fmt.Errorf("mapping a ring: %w", err)
	}
	s := shared{device: device, memory: memory, record: ringBytes}
	if s.pinned, s.id, err = device.Pin(memory); err != nil {
		return shared{}, errors.Join(err, unix.Munmap(memory))
	}
	return s, nil
}

func (s *shared) word(offset int) *uint32 { return (*uint32)(unsafe.Pointer(&s.memory[offset])) }

// publish stores one of the record's two words.
func (s *shared) publish(word int, value uint32) { s.device.Publish(s.word(s.record+4*word), value) }

// release destroys the object and frees its memory. If the card will not let go, the memory stays.
func (s *shared) release() error {
	if s.object != 0 {
		if err := s.device.Destroy(s.object); err != nil {
			return err
		}
	}
	if err := s.device.Unpin(s.pinned); err != nil {
		return err
	}
	return unix.Munmap(s.memory)
}
