package main

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/cmd/onceward/internal/display"
)

// The functions in this file build the commands that messages suggest to the user.

// reopenCommand returns the command that reopens a committed or sealed record. The storeFlags
// argument comes from [storeFlags.asFlags].
func reopenCommand(storeFlags string, r api.Record) string {
	command := "onceward reopen" + storeFlags + " --namespace " + display.ShellWord(r.Namespace)
	if r.Token != 0 {
		command += " --token " + display.Token(r.Token)
	}
	return command + " --note WHY " + keyArgument(r.Key)
}

// keyArgument quotes a key for a shell, and keeps it from being read as a flag.
func keyArgument(key string) string {
	if strings.HasPrefix(key, "-") {
		return "-- " + display.ShellWord(key)
	}
	return display.ShellWord(key)
}

// asFlags returns the flags with which another command would reach the same store. Each is preceded
// by a space.
func (s *storeFlags) asFlags(cmd *cobra.Command) (text string) {
	flags := cmd.Flags()
	path := func(flag string) string {
		if !flags.Changed(flag) {
			return ""
		}
		return " --" + flag + " " + display.ShellWord(display.AbsPath(flags.Lookup(flag).Value.String()))
	}
	if flags.Changed("data") {
		return path("data")
	}
	if flags.Changed("addr") {
		text = " --addr " + display.ShellWord(strings.Join(splitList(s.addrs), ","))
	}
	return text + path("tls-ca") + path("access-token-file")
}
