package main

import (
	"bytes"
	"fmt"
	"math/bits"
)

const neon = "NEON"

// hasNEON is false for the product of 64-bit integers, for which there is no instruction.
func hasNEON(r routine) bool {
	return r != routine{opProd, number{unsigned, 64}}
}

func neonAssembly() []byte {
	var a arm
	fmt.Fprintf(&a, "%s\n#include \"textflag.h\"\n", header)
	for _, r := range routines() {
		if hasNEON(r) {
			a.function(r)
		}
	}
	return a.Bytes()
}

// arm emits arm64 assembly. Go's assembler lacks most vector arithmetic, so that is written as words.
type arm struct{ bytes.Buffer }

func (a *arm) line(format string, args ...any) {
	fmt.Fprintf(a, "\t"+format+"\n", args...)
}

// encodings are those of the 128-bit forms with three registers, with the size and the registers zero.
var encodings = map[string]uint32{
	"add": 0x4e208400, "mul": 0x4e209c00,
	"smin": 0x4e206c00, "smax": 0x4e206400, "umin": 0x6e206c00, "umax": 0x6e206400,
	"cmgt": 0x4e203400, "cmhi": 0x6e203400,
	"and": 0x4e201c00, "orr": 0x4ea01c00, "eor": 0x6e201c00, "bit": 0x6ea01c00, "bif": 0x6ee01c00,
	"fadd": 0x4e20d400, "fsub": 0x4ea0d400, "fmul": 0x6e20dc00, "fmin": 0x4ea0f400, "fmax": 0x4e20f400,
}

var mnemonics = map[family]map[operator]string{
	signed:   {opMin: "smin", opMax: "smax"},
	unsigned: {opSum: "add", opProd: "mul", opMin: "umin", opMax: "umax", opAnd: "and", opOr: "orr", opXor: "eor"},
	floating: {opSum: "fadd", opProd: "fmul", opMin: "fmin", opMax: "fmax"},
}

// binary emits an instruction on lanes of that many bits, given the numbers of its registers.
func (a *arm) binary(mnemonic string, laneBits int, result, left, right uint32) {
	size := uint32(bits.TrailingZeros(uint(laneBits / 8)))
	lanes := []string{"16b", "8h", "4s", "2d"}[size]
	if mnemonic[0] == 'f' { // These have one bit for the size.
		size -= 2
	}
	a.line("WORD $0x%08x // %s v%[4]d.%[3]s, v%[5]d.%[3]s, v%[6]d.%[3]s",
		encodings[mnemonic]|size<<22|right<<16|left<<5|result, mnemonic, lanes, result, left, right)
}

// widen converts the lower (0) or upper (1) half of a vector of float32 to float64.
func (a *arm) widen(half, result, source uint32) {
	a.line("WORD $0x%08x // "+[]string{"fcvtl v%d.2d, v%d.2s", "fcvtl2 v%d.2d, v%d.4s"}[half],
		0x0e617800|half<<30|source<<5|result, result, source)
}

// narrow is the inverse of widen.
func (a *arm) narrow(half, result, source uint32) {
	a.line("WORD $0x%08x // "+[]string{"fcvtn v%d.2s, v%d.2d", "fcvtn2 v%d.4s, v%d.2d"}[half],
		0x0e616800|half<<30|source<<5|result, result, source)
}

func (a *arm) function(r routine) {
	fmt.Fprintf(a, "\n// func %s%s\nTEXT ·%[1]s(SB), NOSPLIT, $0-32\n", r.name(neon), signature)
	for i, name := range []string{"dst", "left", "right", "bytes"} {
		a.line("MOVD %s+%d(FP), R%d", name, 8*i, i)
	}
	a.WriteString("\nblock:\n")
	if r.family == complexes {
		a.complexHalfBlock(r.bits)
		a.complexHalfBlock(r.bits)
	} else {
		a.block(r)
	}
	a.line("SUBS $%d, R3", blockSize)
	a.line("BGT block")
	a.line("RET")
}

func (a *arm) block(r routine) {
	const vectors = blockSize / 16
	a.line("VLD1.P 64(R1), [V0.B16, V1.B16, V2.B16, V3.B16]")
	a.line("VLD1.P 64(R2), [V4.B16, V5.B16, V6.B16, V7.B16]")
	for left := range uint32(vectors) {
		right, greater := left+vectors, left+4*vectors
		if r.bits == 64 && r.family != floating && r.op != opSum { // Min and max take a comparison and a choice.
			a.binary(map[family]string{signed: "cmgt", unsigned: "cmhi"}[r.family], 64, greater, left, right)
			a.binary(map[operator]string{opMin: "bit", opMax: "bif"}[r.op], 8, left, right, greater)
		} else {
			a.binary(mnemonics[r.family][r.op], r.bits, left, left, right)
		}
	}
	a.line("VST1.P [V0.B16, V1.B16, V2.B16, V3.B16], 64(R0)")
}

// complexHalfBlock multiplies 32 bytes, with the real and the imaginary parts in separate registers.
func (a *arm) complexHalfBlock(partBits int) {
	lanes := map[int]string{32: "S4", 64: "D2"}[partBits]
	a.line("VLD2.P 32(R1), [V0.%s, V1.%[1]s]", lanes)
	a.line("VLD2.P 32(R2), [V2.%s, V3.%[1]s]", lanes)
	if partBits == 64 {
		a.complexProduct(4, 0)
	} else { // Go multiplies these in double precision.
		for half := range uint32(2) {
			for part := range uint32(4) {
				a.widen(half, 16+part, part)
			}
			a.complexProduct(20, 16)
			a.narrow(half, 4, 20)
			a.narrow(half, 5, 21)
		}
	}
	a.line("VST2.P [V4.%s, V5.%[1]s], 32(R0)", lanes)
}

// complexProduct sets two registers from result to (ac - bd, ad + bc), given a, b, c and d in four
// registers from parts. It rounds every product.
func (a *arm) complexProduct(result, parts uint32) {
	const scratch = 24
	a.binary("fmul", 64, result, parts, parts+2)
	a.binary("fmul", 64, scratch, parts+1, parts+3)
	a.binary("fsub", 64, result, result, scratch)
	a.binary("fmul", 64, result+1, parts, parts+3)
	a.binary("fmul", 64, scratch, parts+1, parts+2)
	a.binary("fadd", 64, result+1, result+1, scratch)
}
