package config

import (
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
)

// A syntax is one way of writing a value.
type syntax[T any] struct {
	valid string                 // what it takes, in words
	parse func(string) (T, bool) // given a trimmed value that is not empty
	unset T                      // the value of a setting with no default
}

type duration = time.Duration

func isOn(value string) bool {
	return slices.Contains([]string{"on", "1", "true", "yes", "y"}, strings.ToLower(value))
}

func isOff(value string) bool {
	return slices.Contains([]string{"off", "0", "false", "no", "n", "none", "never"}, strings.ToLower(value))
}

func isAuto(value string) bool { return strings.EqualFold(value, "auto") }

var onOrOff = syntax[bool]{valid: "on or off", parse: func(value string) (bool, bool) {
	return isOn(value), isOn(value) || isOff(value)
}}

var autoOrOff = syntax[bool]{valid: "auto or off", parse: func(value string) (bool, bool) {
	return !isOff(value), isAuto(value) || isOn(value) || isOff(value)
}}

// oneOf takes one of the words. If "off" is among them, it takes a switch too, with on as "auto".
func oneOf[T ~string](words ...T) syntax[T] {
	names := make([]string, len(words))
	for i, word := range words {
		names[i] = string(word)
	}
	last := len(names) - 1
	return syntax[T]{
		valid: strings.Join(names[:last], ", ") + " or " + names[last],
		parse: func(value string) (T, bool) {
			word := T(strings.ToLower(value))
			if isSwitch := slices.Contains(words, "off"); isSwitch && isOff(value) {
				word = "off"
			} else if isSwitch && isOn(value) {
				word = "auto"
			}
			return word, slices.Contains(words, word)
		},
	}
}

func number(least, most, unset int) syntax[int] {
	return syntax[int]{
		valid: fmt.Sprintf("a number from %d to %d", least, most),
		unset: unset,
		parse: func(value string) (int, bool) {
			n, err := strconv.Atoi(value)
			return n, err == nil && least <= n && n <= most
		},
	}
}

// orAuto lets "auto" leave the choice to Weft.
func orAuto[T any](form syntax[T]) syntax[T] {
	return syntax[T]{valid: form.valid + ", or auto", unset: form.unset, parse: func(value string) (T, bool) {
		if isAuto(value) {
			return form.unset, true
		}
		return form.parse(value)
	}}
}

func text(valid string) syntax[string] {
	return syntax[string]{valid: valid, parse: func(value string) (string, bool) { return value, true }}
}

func name(valid string) syntax[string] { return orAuto(text(valid)) }

// directory refuses a bare "on", which would otherwise become a directory of that name.
var directory = syntax[string]{valid: "a directory, or off", parse: func(value string) (string, bool) {
	if isOff(value) {
		return "", true
	}
	return value, !isOn(value)
}}

var period = syntax[duration]{valid: "a time such as 60, 90s or 5m, or off", parse: func(value string) (duration, bool) {
	if isOff(value) {
		return 0, true
	}
	value = strings.ToLower(strings.ReplaceAll(value, " ", ""))
	value = strings.NewReplacer("sec", "s", "min", "m").Replace(value)
	if _, err := strconv.ParseFloat(value, 64); err == nil {
		value += "s"
	}
	d, err := time.ParseDuration(value)
	return d, err == nil && d >= 0
}}

var shortPeriod = syntax[duration]{valid: "a time from 1ms to 1s", parse: func(value string) (duration, bool) {
	d, ok := period.parse(value)
	return d, ok && d >= time.Millisecond && d <= time.Second
}}

var hostPort = syntax[string]{valid: "host:port", parse: func(value string) (string, bool) {
	host, port, err := net.SplitHostPort(value)
	_, inRange := number(1, 65535, 0).parse(port)
	return value, err == nil && host != "" && inRange
}}

var algorithms = orAuto(syntax[map[string]string]{
	valid: "a list such as bcast=chain,allreduce=ring",
	parse: func(value string) (map[string]string, bool) {
		forced := map[string]string{}
		for pair := range strings.SplitSeq(strings.ToLower(value), ",") {
			if strings.TrimSpace(pair) == "" {
				continue
			}
			collective, algorithm, _ := strings.Cut(pair, "=")
			collective, algorithm = strings.TrimSpace(collective), strings.TrimSpace(algorithm)
			if !isWord(collective) || !isWord(algorithm) || forced[collective] != "" {
				return nil, false
			}
			forced[collective] = algorithm
		}
		return forced, true
	},
})

func isWord(s string) bool {
	return s != "" && !strings.ContainsFunc(s, func(r rune) bool { return r == '=' || unicode.IsSpace(r) })
}
