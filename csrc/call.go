package csrc

/*
#cgo LDFLAGS: -ldl
#cgo noescape weft_load
#cgo nocallback weft_load
#cgo nocallback weft_symbol
#cgo nocallback weft_call
#cgo noescape weft_post
#cgo nocallback weft_post
#cgo noescape weft_poll
#cgo nocallback weft_poll

#include <dlfcn.h>
#include <errno.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

typedef uintptr_t word;
typedef struct { word value; int code; } outcome;

// dlerror belongs to the thread, so it is read in the same call.
static word weft_load(const char *name, char *why, size_t size) {
	void *library = dlopen(name, RTLD_NOW | RTLD_GLOBAL);
	if (!library)
		snprintf(why, size, "%s", dlerror());
	return (word)library;
}

static word weft_symbol(word library, const char *name) {
	return (word)dlsym((void *)library, name);
}

// The first six integer arguments travel in registers on every 64-bit Linux ABI, where a callee
// ignores those that it does not take.
static outcome weft_call(word f, word a0, word a1, word a2, word a3, word a4, word a5) {
	errno = 0;
	word value = ((word (*)(word, word, word, word, word, word))f)(a0, a1, a2, a3, a4, a5);
	return (outcome){value, errno};
}

static outcome weft_post(word f, word queue, char *first) {
	void *refused = first;
	int code = ((int (*)(void *, void *, void **))f)((void *)queue, first, &refused);
	// Some providers pass on the -1 of a failed system call, and some negate the code.
	return (outcome){(word)refused - (word)first, code == -1 ? errno : abs(code)};
}

static int weft_poll(word f, word queue, int count, char *completions) {
	return ((int (*)(void *, int, void *))f)((void *)queue, count, completions);
}
*/
import "C"

import (
	"errors"
	"syscall"
	"unsafe"
)

// Load opens a shared library by its soname.
func Load(name string) (Library, error) {
	var why [512]C.char
	text := C.CString(name)
	defer C.free(unsafe.Pointer(text))
	handle := C.weft_load(text, &why[0], C.size_t(len(why)))
	if handle == 0 {
		return 0, errors.New(C.GoString(&why[0]))
	}
	return Library(handle), nil
}

// Func finds a function, or returns zero.
func (l Library) Func(name string) Func {
	text := C.CString(name)
	defer C.free(unsafe.Pointer(text))
	return Func(C.weft_symbol(C.word(l), text))
}

// Call calls f with up to six arguments, and returns its result and errno. A Go pointer converted
// to uintptr in the argument list stays valid throughout; what it points to must hold no Go pointer.
//
//go:uintptrescapes
func (f Func) Call(arguments ...uintptr) (Result, syscall.Errno) {
	var a [6]C.word
	for i, argument := range arguments {
		a[i] = C.word(argument)
	}
	out := C.weft_call(C.word(f), a[0], a[1], a[2], a[3], a[4], a[5])
	return Result(out.value), syscall.Errno(out.code)
}

// Call3 is like Call, but does not allocate. The caller keeps any Go memory alive, and off the stack.
func (f Func) Call3(a0, a1, a2 uintptr) (Result, syscall.Errno) {
	out := C.weft_call(C.word(f), C.word(a0), C.word(a1), C.word(a2), 0, 0, 0)
	return Result(out.value), syscall.Errno(out.code)
}

// Post calls a verb that takes a queue and a chain of work requests. On failure it returns how many
// bytes after first the refused request lies.
func (f Func) Post(queue, first unsafe.Pointer) (refused uintptr, code syscall.Errno) {
	out := C.weft_post(C.word(f), C.word(uintptr(queue)), (*C.char)(first))
	return uintptr(out.value), syscall.Errno(out.code)
}

// Poll calls a verb that fills an array with up to count completions.
func (f Func) Poll(queue unsafe.Pointer, count int, completions unsafe.Pointer) int {
	return int(C.weft_poll(C.word(f), C.word(uintptr(queue)), C.int(count), (*C.char)(completions)))
}
