package main

import (
	"errors"
	"math"
	"strconv"
	"strings"

	"github.com/spf13/pflag"
)

// countVar registers a flag for a positive whole number.
func countVar(flags *pflag.FlagSet, into *int, name, usage string) {
	parse := func(text string) (int, error) {
		n, err := parseCount(text)
		if err == nil && n == 0 {
			err = errors.New("must be at least 1")
		}
		return n, err
	}
	flags.Var(flagValue[int]{into, "count", parse, strconv.Itoa}, name, usage)
}

// rateVar registers --rate, a whole number that may be zero and may end in "/s".
func rateVar(flags *pflag.FlagSet, into *int, usage string) {
	parse := func(text string) (int, error) { return parseCount(strings.TrimSuffix(strings.TrimSpace(text), "/s")) }
	flags.Var(flagValue[int]{into, "rate", parse, strconv.Itoa}, "rate", usage)
}

// parseCount reads 2500, 2_500, 2.5k or 2.5e3. It refuses two ambiguous spellings: a comma, which
// may be meant as a list, and a point with no multiplier, because 2.000 may mean two thousand.
func parseCount(text string) (int, error) {
	text = strings.NewReplacer("_", "", "k", "e3", "m", "e6").Replace(strings.ToLower(strings.TrimSpace(text)))
	n, err := strconv.ParseFloat(text, 64)
	switch {
	case err != nil || n < 0 || n != math.Trunc(n) || strings.Contains(text, ".") && !strings.Contains(text, "e"):
		return 0, errors.New("must be one whole number, such as 64, 2500 or 10k")
	case n > math.MaxInt32:
		return 0, errors.New("is over the limit")
	}
	return int(n), nil
}
