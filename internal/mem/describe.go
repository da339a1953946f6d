package mem

import (
	"fmt"
	"reflect"
	"sync/atomic"

	"github.com/weft-hpc/weft/internal/kernel"
)

// numberTypes gives Opaque for the kinds that are not numbers. Both architectures have 64-bit words.
var numberTypes = [32]kernel.Type{
	reflect.Int8: kernel.Int8, reflect.Int16: kernel.Int16, reflect.Int32: kernel.Int32,
	reflect.Int64: kernel.Int64, reflect.Int: kernel.Int64,
	reflect.Uint8: kernel.Uint8, reflect.Uint16: kernel.Uint16, reflect.Uint32: kernel.Uint32,
	reflect.Uint64: kernel.Uint64, reflect.Uint: kernel.Uint64, reflect.Uintptr: kernel.Uint64,
	reflect.Float32: kernel.Float32, reflect.Float64: kernel.Float64,
	reflect.Complex64: kernel.Complex64, reflect.Complex128: kernel.Complex128,
}

const (
	acceptedBits = 10
	maxProbes    = 8
)

// accepted is a hash set of the types found free of pointers: each entry is a type's identity and,
// in the low byte, its kernel.Type. A sync.Map would cost as much as the rest of a small send. A type
// that finds no room is checked every time.
var accepted [1<<acceptedBits + maxProbes]atomic.Uintptr

// Describe returns the kernel.Type that underlies T, or an error that names where T holds a pointer.
func Describe[T any]() (kernel.Type, error) {
	if t, ok := Known[T](); ok {
		return t, nil
	}
	t := reflect.TypeFor[T]()
	return numberTypes[t.Kind()%32], accept(t)
}

// Known is the part of Describe that is worth inlining. It may fail for any type.
func Known[T any]() (kernel.Type, bool) {
	id := identity(reflect.TypeFor[T]())
	entry := accepted[firstProbe(id)].Load()
	return kernel.Type(entry), entry>>8 == id
}

func firstProbe(id uintptr) uintptr {
	return id * goldenRatio >> (64 - acceptedBits)
}

// goldenRatio spreads a key over the upper bits of their product.
const goldenRatio = 0x9e3779b97f4a7c15

func accept(t reflect.Type) error {
	id := identity(t)
	probes := accepted[firstProbe(id):][:maxProbes]
	for i := range probes {
		if probes[i].Load()>>8 == id {
			return nil
		}
	}
	if path, holder := findPointer(t); holder != nil {
		const cure = "which means nothing in another process: use numbers, and arrays and structs of them"
		if path == "" {
			return fmt.Errorf("element type %v holds a pointer, %s", t, cure)
		}
		return fmt.Errorf("element type %v holds a pointer in field %s (%v), %s", t, path, holder, cure)
	}
	for i := range probes {
		if probes[i].CompareAndSwap(0, id<<8|uintptr(numberTypes[t.Kind()%32])) {
			break
		}
	}
	return nil
}

// findPointer returns the first part of t that holds a pointer, if any, and the fields that lead to it.
func findPointer(t reflect.Type) (path string, holder reflect.Type) {
	switch kind := t.Kind(); {
	case t.Size() == 0, kind == reflect.Bool, numberTypes[kind] != kernel.Opaque:
		return "", nil
	case kind == reflect.Array:
		return findPointer(t.Elem())
	case kind == reflect.Struct:
		for field := range t.Fields() {
			if path, holder = findPointer(field.Type); path != "" {
				return field.Name + "." + path, holder
			} else if holder != nil {
				return field.Name, holder
			}
		}
		return "", nil
	}
	return "", t
}
