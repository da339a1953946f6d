//go:build integration

package examples_test

import "testing"

func TestLargeIS(t *testing.T) { testIS(t, "A") }

func TestLargeSolvers(t *testing.T) {
	for _, program := range []string{"ft", "cg"} {
		for _, class := range []string{"W", "A"} {
			testSolver(t, program, class, 2, 3)
		}
	}
}
