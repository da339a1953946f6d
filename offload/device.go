package offload

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"unsafe"

	"github.com/weft-hpc/weft/internal/config"
	"github.com/weft-hpc/weft/internal/fabric"
	"github.com/weft-hpc/weft/offload/internal/card"
	"github.com/weft-hpc/weft/offload/internal/devx"
	"github.com/weft-hpc/weft/offload/internal/mlx5"
	"github.com/weft-hpc/weft/offload/internal/soft"
)

// Errors, for errors.Is. A task that fails on the wire gives a verbs.Status.
var (
	ErrInvalid = errors.New("offload: invalid argument")
	ErrClosed  = errors.New("offload: use of a closed object")
)

func invalid(format string, arguments ...any) error {
	return fmt.Errorf("%w: %s", ErrInvalid, fmt.Sprintf(format, arguments...))
}

// Options choose a port. The zero value takes the nearest usable one.
type Options struct {
	Device string // such as "mlx5_0"
	Port   int    // numbered from 1
	GID    *int   // an index in the port's GID table
}

func (o Options) open() (*fabric.Port, error) {
	settings := config.Settings{Device: o.Device, Port: o.Port, GID: -1}
	if o.GID != nil {
		settings.GID = *o.GID
	}
	return fabric.Open(settings)
}

// Device is an executor of task lists on one port. It and all that is made from it are safe for
// concurrent use.
type Device struct {
	card card.Card
	open context.Context // ends with Close
	shut context.CancelCauseFunc

	// life is read-locked around slow calls into the card, which must not hold up posting, and
	// locked in order to close anything. It comes before mu.
	life sync.RWMutex

	mu      sync.Mutex
	closed  bool
	queues  map[*Queue]struct{}
	regions map[*Region]struct{}
	dirty   [2][]*Side // posted to but not flushed, by card.Side
	work    card.Work  // here so that posting does not allocate
}

func newDevice(c card.Card) *Device {
	d := &Device{card: c, queues: map[*Queue]struct{}{}, regions: map[*Region]struct{}{}}
	d.open, d.shut = context.WithCancelCause(context.Background())
	return d
}

// OpenSoftware starts the software executor, which works on any device with RC queue pairs.
func OpenSoftware(options Options) (*Device, error) {
	port, err := options.open()
	if err != nil {
		return nil, fmt.Errorf("offload: %w", err)
	}
	c, err := soft.New(port)
	if err != nil {
		return nil, fmt.Errorf("offload: %s: %w", port.Name, err)
	}
	return newDevice(c), nil
}

// OpenMLX5 starts the mlx5 executor, if the card passes [Device.SelfTest]. Otherwise its error says
// what is missing or what the card did. This executor has never run on hardware.
func OpenMLX5(options Options) (*Device, error) {
	port, err := options.open()
	if err != nil {
		return nil, fmt.Errorf("offload: %w", err)
	}
	context, err := devx.Open(port)
	if err != nil {
		return nil, fmt.Errorf("offload: %s: %w", port.Name, err)
	}
	return OpenDEVX(context)
}

// DEVX is what the mlx5 executor needs of a card. Package cardmodel implements it.
type DEVX = devx.Device

// OpenDEVX is like OpenMLX5 for a card that is already open, which it owns even if it fails.
func OpenDEVX(context DEVX) (*Device, error) {
	c, err := mlx5.New(context)
	if err != nil {
		return nil, fmt.Errorf("offload: %w", err)
	}
	d := newDevice(c)
	if err := d.SelfTest(); err != nil {
		return nil, errors.Join(err, d.Close())
	}
	return d, nil
}

// Close closes the device with its queues and regions. Its groups fail with ErrClosed.
func (d *Device) Close() error {
	return d.exclusively(func() (err error) {
		if d.closed {
			return nil
		}
		d.closed = true
		d.shut(ErrClosed)
		for q := range d.queues {
			err = errors.Join(err, q.close())
		}
		for r := range d.regions {
			err = errors.Join(err, r.close())
		}
		return errors.Join(err, d.card.Close())
	})
}

func (d *Device) exclusively(f func() error) error {
	d.life.Lock()
	defer d.life.Unlock()
	d.mu.Lock()
	defer d.mu.Unlock()
	return f()
}

// Region is memory that tasks may use. Peers have no access to it.
type Region struct {
	device *Device
	card   card.Region // nil once closed
	data   []byte
}

// Register makes data, which is not empty, usable by tasks until the region is closed. Go memory is
// kept alive and in place. The caller keeps other memory mapped.
func (d *Device) Register(data []byte) (*Region, error) { return d.register(data, true) }

func (d *Device) register(data []byte, writable bool) (*Region, error) {
	d.life.RLock()
	defer d.life.RUnlock()
	if d.closed {
		return nil, ErrClosed
	}
	if len(data) == 0 {
		return nil, invalid("a region cannot be empty")
	}
	region, err := d.card.Register(data, writable)
	if err != nil {
		return nil, fmt.Errorf("offload: registering %d bytes: %w", len(data), err)
	}
	r := &Region{device: d, card: region, data: data}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.regions[r] = struct{}{}
	return r, nil
}

// Close ends the registration. Tasks that still need the region fail.
func (r *Region) Close() error { return r.device.exclusively(r.close) }

func (r *Region) close() error {
	region := r.card
	if region == nil {
		return nil
	}
	r.card = nil
	delete(r.device.regions, r)
	return region.Close()
}

func (r *Region) contains(data []byte) bool {
	offset := uintptr(unsafe.Pointer(&data[0])) - uintptr(unsafe.Pointer(&r.data[0]))
	return offset < uintptr(len(r.data)) && len(data) <= len(r.data)-int(offset)
}
