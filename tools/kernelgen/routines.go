package main

import (
	"fmt"
	"slices"
	"strings"
)

// Every routine has this signature, and handles a positive multiple of blockSize bytes.
const (
	signature = "(dst, left, right *byte, bytes int)"
	blockSize = 64
)

// An operator is the name of a constant of package kernel.
type operator string

const (
	opSum  operator = "Sum"
	opProd operator = "Prod"
	opMin  operator = "Min"
	opMax  operator = "Max"
	opAnd  operator = "And"
	opOr   operator = "Or"
	opXor  operator = "Xor"
)

// A family is a kind of number.
type family string

const (
	signed    family = "Int"
	unsigned  family = "Uint"
	floating  family = "Float"
	complexes family = "Complex"
)

// A number is a type of element. Its bits are those of one part, if it is complex.
type number struct {
	family family
	bits   int
}

type elementType struct {
	name string
	number
}

var elementTypes = []elementType{
	{"Int8", number{signed, 8}}, {"Int16", number{signed, 16}}, {"Int32", number{signed, 32}}, {"Int64", number{signed, 64}},
	{"Uint8", number{unsigned, 8}}, {"Uint16", number{unsigned, 16}}, {"Uint32", number{unsigned, 32}}, {"Uint64", number{unsigned, 64}},
	{"Float32", number{floating, 32}}, {"Float64", number{floating, 64}},
	{"Complex64", number{complexes, 32}}, {"Complex128", number{complexes, 64}},
}

func (n number) ops() []operator {
	switch n.family {
	case complexes:
		return []operator{opSum, opProd}
	case floating:
		return []operator{opSum, opProd, opMin, opMax}
	}
	return []operator{opSum, opProd, opMin, opMax, opAnd, opOr, opXor}
}

// A routine is one function in assembly.
type routine struct {
	op operator
	number
}

// routine returns the routine for op, which types share wherever they give the same bits.
func (n number) routine(op operator) routine {
	switch {
	case op == opAnd || op == opOr || op == opXor:
		n = number{unsigned, 8}
	case n.family == signed && (op == opSum || op == opProd):
		n.family = unsigned
	case n.family == complexes && op == opSum:
		n.family = floating
	}
	return routine{op, n}
}

func (r routine) name(set string) string {
	bits := r.bits
	if r.family == complexes {
		bits *= 2
	}
	return fmt.Sprintf("%s%s%d%s", strings.ToLower(string(r.op)), r.family, bits, set)
}

func routines() (all []routine) {
	for _, t := range elementTypes {
		for _, op := range t.ops() {
			if r := t.routine(op); !slices.Contains(all, r) {
				all = append(all, r)
			}
		}
	}
	return all
}
