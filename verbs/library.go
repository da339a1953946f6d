package verbs

import (
	"fmt"
	"sync"
	"syscall"
	"unsafe"

	"github.com/weft-hpc/weft/csrc"
)

const soname = "libibverbs.so.1"

// verb is a function of libibverbs, by name.
type verb string

var library = sync.OnceValues(func() (csrc.Library, error) { return load(soname) })

func load(name string) (csrc.Library, error) {
	loaded, err := csrc.Load(name)
	switch {
	case err == csrc.ErrNoCgo: //nolint:errorlint // Load does not wrap it.
		return loaded, fmt.Errorf("%w: %w", ErrUnavailable, err)
	case err != nil:
		return loaded, fmt.Errorf("%w: %w: install rdma-core (on Debian, libibverbs1 and ibverbs-providers)", ErrUnavailable, err)
	case loaded.Func(string(queryGIDTable)) == 0: // the youngest function that we call
		return loaded, fmt.Errorf("%w: %s is too old: install rdma-core 32 or later", ErrUnavailable, name)
	}
	return loaded, nil
}

const queryGIDTable verb = "_ibv_query_gid_table"

var functions sync.Map // verb to csrc.Func

// function looks v up in the library, which must have loaded.
func (v verb) function() csrc.Func {
	if f, ok := functions.Load(v); ok {
		return f.(csrc.Func)
	}
	loaded, _ := library()
	f := loaded.Func(string(v))
	functions.Store(v, f)
	return f
}

// create calls a verb that returns an object, or nil and errno.
//
//go:uintptrescapes
func (v verb) create(arguments ...uintptr) (unsafe.Pointer, error) {
	for {
		result, code := v.function().Call(arguments...)
		if result != 0 {
			return result.Pointer(), nil
		}
		if code != syscall.EINTR {
			return nil, v.failure(code)
		}
	}
}

// do calls a verb that returns zero or an error.
//
//go:uintptrescapes
func (v verb) do(arguments ...uintptr) error {
	for {
		result, errno := v.function().Call(arguments...)
		code, failed := result.Failure(errno)
		if !failed {
			return nil
		}
		if code != syscall.EINTR {
			return v.failure(code)
		}
	}
}
