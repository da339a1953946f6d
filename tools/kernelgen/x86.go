package main

import (
	"github.com/mmcloughlin/avo/attr"
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/pass"
	"github.com/mmcloughlin/avo/printer"
	"github.com/mmcloughlin/avo/reg"
)

type instructionSet struct {
	name  string
	width int // bytes in a vector
}

var (
	avx2   = instructionSet{"AVX2", 32}
	avx512 = instructionSet{"AVX512", 64}
)

// unroll is the vectors in one turn of the main loop.
const unroll = 4

func x86Assembly() ([]byte, error) {
	context := build.NewContext()
	for _, set := range []instructionSet{avx2, avx512} {
		for _, r := range routines() {
			x86{context, set}.function(r)
		}
	}
	file, err := context.Result()
	if err != nil {
		return nil, err
	}
	if err := pass.Compile.Execute(file); err != nil {
		return nil, err
	}
	return printer.NewGoAsm(printer.Config{Name: "kernelgen"}).Print(file)
}

// x86 emits the routines of one instruction set.
type x86 struct {
	*build.Context
	instructionSet
}

// An instruction takes its operands in the order of Go's assembler: right, left, result.
type instruction func(...operand.Op)

func (x x86) vector() reg.VecVirtual { return x.register(x.width) }

func (x x86) register(bytes int) reg.VecVirtual {
	return map[int]func() reg.VecVirtual{16: x.XMM, 32: x.YMM, 64: x.ZMM}[bytes]()
}

func (x x86) apply(i instruction, left, right operand.Op) reg.VecVirtual {
	result := x.vector()
	i(right, left, result)
	return result
}

func (x x86) function(r routine) {
	x.Function(r.name(x.name))
	x.Attributes(attr.NOSPLIT)
	x.SignatureExpr("func" + signature)
	var pointers [3]operand.Mem
	for i, name := range []string{"dst", "left", "right"} {
		pointers[i] = operand.Mem{Base: x.Load(x.Param(name), x.GP64())}
	}
	bytes := x.Load(x.Param("bytes"), x.GP64())
	loop := func(label string, stride int) {
		x.CMPQ(bytes, operand.U32(stride))
		x.JB(operand.LabelRef(label + "Done"))
		x.Label(label)
		for offset := 0; offset < stride; {
			offset += x.step(r, pointers[0].Offset(offset), pointers[1].Offset(offset), pointers[2].Offset(offset))
		}
		for _, p := range pointers {
			x.ADDQ(operand.U32(stride), p.Base)
		}
		x.SUBQ(operand.U32(stride), bytes)
		x.CMPQ(bytes, operand.U32(stride))
		x.JAE(operand.LabelRef(label))
		x.Label(label + "Done")
	}
	loop("unrolled", unroll*x.width)
	loop("block", blockSize)
	x.VZEROUPPER()
	x.RET()
}

// step combines one vector and returns the bytes that it covered.
func (x x86) step(r routine, dst, left, right operand.Mem) int {
	a, b := x.vector(), x.vector()
	if r.number == (number{complexes, 32}) { // Go multiplies these in double precision.
		narrow := x.register(x.width / 2)
		x.VCVTPS2PD(left, a)
		x.VCVTPS2PD(right, b)
		toSingle := x.VCVTPD2PS
		if x.instructionSet == avx2 {
			toSingle = x.VCVTPD2PSY
		}
		toSingle(x.complexProduct(a, b), narrow)
		x.VMOVUPS(narrow, dst)
		return x.width / 2
	}
	x.VMOVUPS(left, a)
	x.VMOVUPS(right, b)
	x.VMOVUPS(x.combine(r, a, b), dst)
	return x.width
}

func (x x86) combine(r routine, a, b operand.Op) operand.Op {
	ordering := r.op == opMin || r.op == opMax
	narrow := x.instructionSet == avx2
	switch {
	case r.family == complexes:
		return x.complexProduct(a, b)
	case r.family == floating && ordering:
		return x.floatExtreme(r, a, b)
	case r.bits == 64 && ordering && narrow:
		return x.quadExtreme(r, a, b)
	case r == routine{opProd, number{unsigned, 64}} && narrow:
		return x.quadProduct(a, b)
	case r == routine{opProd, number{unsigned, 8}}:
		return x.byteProduct(a, b)
	}
	return x.apply(x.native(r), a, b)
}

func (x x86) native(r routine) instruction {
	type kind struct {
		operator
		family
	}
	return map[kind]map[int]instruction{
		{opSum, unsigned}:  {8: x.VPADDB, 16: x.VPADDW, 32: x.VPADDD, 64: x.VPADDQ},
		{opProd, unsigned}: {16: x.VPMULLW, 32: x.VPMULLD, 64: x.VPMULLQ},
		{opMin, signed}:    {8: x.VPMINSB, 16: x.VPMINSW, 32: x.VPMINSD, 64: x.VPMINSQ},
		{opMax, signed}:    {8: x.VPMAXSB, 16: x.VPMAXSW, 32: x.VPMAXSD, 64: x.VPMAXSQ},
		{opMin, unsigned}:  {8: x.VPMINUB, 16: x.VPMINUW, 32: x.VPMINUD, 64: x.VPMINUQ},
		{opMax, unsigned}:  {8: x.VPMAXUB, 16: x.VPMAXUW, 32: x.VPMAXUD, 64: x.VPMAXUQ},
		{opAnd, unsigned}:  {8: x.VANDPS},
		{opOr, unsigned}:   {8: x.VORPS},
		{opXor, unsigned}:  {8: x.VXORPS},
		{opSum, floating}:  {32: x.VADDPS, 64: x.VADDPD},
		{opProd, floating}: {32: x.VMULPS, 64: x.VMULPD},
		{opMin, floating}:  {32: x.VMINPS, 64: x.VMINPD},
		{opMax, floating}:  {32: x.VMAXPS, 64: x.VMAXPD},
	}[kind{r.op, r.family}][r.bits]
}

// floatExtreme gives the bits of Go's min and max. The instructions return their right operand for a NaN
// or two zeros, so both orders together yield both operands in just those cases. Go ORs them, except that
// max ANDs their signs.
func (x x86) floatExtreme(r routine, a, b operand.Op) operand.Op {
	one, other := x.apply(x.native(r), a, b), x.apply(x.native(r), b, a)
	either := x.apply(x.VORPS, one, other)
	if r.op == opMin {
		return either
	}
	down, up := x.VPSRLQ, x.VPSLLQ
	if r.bits == 32 {
		down, up = x.VPSRLD, x.VPSLLD
	}
	sign := operand.U8(r.bits - 1)
	signsDiffer := x.apply(up, x.apply(down, x.apply(x.VXORPS, one, other), sign), sign)
	return x.apply(x.VXORPS, either, signsDiffer)
}

// quadExtreme is min or max of 64-bit integers, for which AVX2 has only a signed comparison.
func (x x86) quadExtreme(r routine, a, b operand.Op) operand.Op {
	greater := x.apply(x.VPCMPGTQ, a, b)
	if r.family == unsigned { // The order is the reverse where the top bits differ, and the blend reads only that bit.
		greater = x.apply(x.VXORPS, greater, x.apply(x.VXORPS, a, b))
	}
	if r.op == opMin {
		a, b = b, a
	}
	result := x.vector()
	x.VBLENDVPD(greater, a, b, result)
	return result
}

// quadProduct multiplies 64-bit integers by their halves.
func (x x86) quadProduct(a, b operand.Op) operand.Op {
	half := operand.U8(32)
	cross := x.apply(x.VPADDQ,
		x.apply(x.VPMULUDQ, x.apply(x.VPSRLQ, a, half), b),
		x.apply(x.VPMULUDQ, a, x.apply(x.VPSRLQ, b, half)))
	return x.apply(x.VPADDQ, x.apply(x.VPMULUDQ, a, b), x.apply(x.VPSLLQ, cross, half))
}

// byteProduct multiplies the even and the odd bytes as 16-bit words.
func (x x86) byteProduct(a, b operand.Op) operand.Op {
	eight := operand.U8(8)
	even := x.apply(x.VPSRLW, x.apply(x.VPSLLW, x.apply(x.VPMULLW, a, b), eight), eight)
	odd := x.apply(x.VPMULLW, x.apply(x.VPSRLW, a, eight), x.apply(x.VPSRLW, b, eight))
	return x.apply(x.VORPS, even, x.apply(x.VPSLLW, odd, eight))
}

// complexProduct gives (ac - bd, ad + bc) for the pairs (a, b) and (c, d), rounding every product.
func (x x86) complexProduct(left, right operand.Op) operand.Op {
	// Each bit of a pattern picks the first or the second of a pair, alternately from the two sources.
	shuffle := func(pattern uint8, first, second operand.Op) operand.Op {
		result := x.vector()
		x.VSHUFPD(operand.U8(pattern), second, first, result)
		return result
	}
	byReal := x.apply(x.VMULPD, shuffle(0x00, left, left), right)
	byImaginary := x.apply(x.VMULPD, shuffle(0xff, left, left), shuffle(0x55, right, right))
	return shuffle(0xaa, x.apply(x.VSUBPD, byReal, byImaginary), x.apply(x.VADDPD, byReal, byImaginary))
}
