//go:build !linux && !darwin

package timekeeper

import "time"

var started = time.Now()

func readBootID() string { return "" }

func uptime() time.Duration { return time.Since(started) }
