//go:build !jepsen

package raftfsm

// installHooks does nothing, except in the build that jepsen-lite makes.
func installHooks(*Options, string) {}
