package main

import (
	"log/slog"

	"github.com/spf13/cobra"
)

// logFlags say what a command logs, and how.
type logFlags struct {
	level  slog.Level
	format string
}

func (l *logFlags) register(cmd *cobra.Command, level slog.Level) {
	l.format = "text"
	cmd.Flags().TextVar(&l.level, "log-level", level, "log messages of at least this `LEVEL`: debug, info, warn or error")
	choiceVar(cmd, &l.format, "log-format", "log as `NAME`: text or json", "text", "json")
}

// logger returns a logger that writes to standard error. Both formats escape control characters, so
// a user's text can be logged as it is.
func (l *logFlags) logger(cmd *cobra.Command) *slog.Logger {
	opts := &slog.HandlerOptions{Level: l.level}
	if l.format == "json" {
		return slog.New(slog.NewJSONHandler(cmd.ErrOrStderr(), opts))
	}
	return slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), opts))
}
