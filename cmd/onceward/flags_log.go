package main

import (
	"errors"
	"log/slog"
	"strings"

	"github.com/spf13/cobra"
)

// logFlags say what a command logs, and how.
type logFlags struct {
	level  slog.Level
	format logFormat
}

type logFormat string

func (f *logFormat) Type() string   { return "name" }
func (f *logFormat) String() string { return string(*f) }

func (f *logFormat) Set(text string) error {
	if *f = logFormat(strings.ToLower(strings.TrimSpace(text))); *f != "text" && *f != "json" {
		return errors.New("must be text or json")
	}
	return nil
}

func (l *logFlags) register(cmd *cobra.Command, level slog.Level) {
	l.format = "text"
	cmd.Flags().TextVar(&l.level, "log-level", level, "log from this `LEVEL`: debug, info, warn or error")
	cmd.Flags().Var(&l.format, "log-format", "log as `NAME`: text or json")
	_ = cmd.RegisterFlagCompletionFunc("log-format", cobra.FixedCompletions([]string{"text", "json"}, cobra.ShellCompDirectiveNoFileComp))
}

// logger writes to standard error. Both formats escape users' text.
func (l *logFlags) logger(cmd *cobra.Command) *slog.Logger {
	opts := &slog.HandlerOptions{Level: l.level}
	if l.format == "json" {
		return slog.New(slog.NewJSONHandler(cmd.ErrOrStderr(), opts))
	}
	return slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), opts))
}
