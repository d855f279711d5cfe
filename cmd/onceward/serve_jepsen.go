//go:build jepsen

package main

import (
	"syscall"

	"github.com/onceward/onceward/internal/testing/faulthook"
)

func init() {
	nodeEnv = faulthook.Env
	if err := syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: faulthook.OpenFiles, Max: faulthook.OpenFiles}); err != nil {
		panic(err)
	}
}
