//go:build !unix

package serving

func connLimit() int { return maxConns }
