// Package resilience holds the tests in which whole jobs meet deaths, departures and restricted
// hosts, with the chaos run and the soak. docs/failures.md says how to run those at length.
package resilience
