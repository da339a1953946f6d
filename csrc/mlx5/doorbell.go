package mlx5

/*
#cgo noescape weft_publish
#cgo nocallback weft_publish
#cgo nocallback weft_ring
#cgo nocallback weft_acquire

#include <endian.h>
#include <stdint.h>

// Go's atomics order memory among processors only. A card is outside that domain, and its
// doorbell page may combine writes.
#if defined(__x86_64__)
#define STORES_TO_MEMORY() __asm__ volatile("" ::: "memory")
#define STORES_TO_DEVICE() __asm__ volatile("sfence" ::: "memory")
#define LOADS() __asm__ volatile("lfence" ::: "memory")
#elif defined(__aarch64__)
#define STORES_TO_MEMORY() __asm__ volatile("dmb oshst" ::: "memory")
#define STORES_TO_DEVICE() __asm__ volatile("dsb st" ::: "memory")
#define LOADS() __asm__ volatile("dmb oshld" ::: "memory")
#else
#define STORES_TO_MEMORY() __sync_synchronize()
#define STORES_TO_DEVICE() __sync_synchronize()
#define LOADS() __sync_synchronize()
#endif

static void weft_publish(uint32_t *record, uint32_t value) {
	STORES_TO_MEMORY();
	*(volatile uint32_t *)record = htobe32(value);
}

static void weft_ring(void *doorbell, uint64_t value) {
	STORES_TO_DEVICE();
	*(volatile uint64_t *)doorbell = htobe64(value);
	STORES_TO_DEVICE();
}

static void weft_acquire(void) { LOADS(); }
*/
import "C"

import "unsafe"

func publish(record *uint32, value uint32) { C.weft_publish((*C.uint32_t)(record), C.uint32_t(value)) }

func ring(doorbell unsafe.Pointer, value uint64) { C.weft_ring(doorbell, C.uint64_t(value)) }

func acquire() { C.weft_acquire() }
