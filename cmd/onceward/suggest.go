package main

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/cmd/onceward/internal/display"
)

// reopenCommand returns the command that reopens a committed or sealed record, on the
// store that storeFlags name.
func reopenCommand(storeFlags string, r api.Record) string {
	command := "onceward reopen" + storeFlags + " --namespace " + display.ShellWord(r.Namespace)
	if r.Token != 0 {
		command += " --token " + display.Token(r.Token)
	}
	return command + " --note WHY " + keyArgument(r.Key)
}

func keyArgument(key string) string {
	if strings.HasPrefix(key, "-") {
		return "-- " + display.ShellWord(key)
	}
	return display.ShellWord(key)
}

// asFlags returns the flags by which another command would reach the same store.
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
