package main

import (
	"errors"
	"math"
	"strconv"
	"strings"
)

// countFlag is a positive whole number, as parseCount reads it.
type countFlag int

func (c *countFlag) Type() string   { return "count" }
func (c *countFlag) String() string { return strconv.Itoa(int(*c)) }

func (c *countFlag) Set(text string) error {
	n, err := parseCount(text)
	if err == nil && n == 0 {
		err = errors.New("must be at least 1")
	}
	*c = countFlag(n)
	return err
}

// rateFlag is a count that may be zero, and may end in "/s".
type rateFlag int

func (r *rateFlag) Type() string   { return "rate" }
func (r *rateFlag) String() string { return strconv.Itoa(int(*r)) }

func (r *rateFlag) Set(text string) error {
	n, err := parseCount(strings.TrimSuffix(strings.TrimSpace(text), "/s"))
	*r = rateFlag(n)
	return err
}

// parseCount reads 2500, 2_500, 2.5k or 2.5e3. It refuses a comma, which may be
// meant as a list, and a point with no multiplier, as in 2.000.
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
