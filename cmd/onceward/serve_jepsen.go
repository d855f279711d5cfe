//go:build jepsen

package main

import "github.com/onceward/onceward/internal/testing/faulthook"

func init() { nodeEnv = faulthook.Env }
