//go:build !linux && !darwin

package env

import "time"

var started = time.Now()

func readBootID() string { return "" }

func uptime() time.Duration { return time.Since(started) }
