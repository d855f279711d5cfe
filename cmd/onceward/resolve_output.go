package main

import (
	"cmp"
	"fmt"
	"os"
	"strings"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/cmd/onceward/internal/display"
	"github.com/onceward/onceward/cmd/onceward/internal/resolve"
	"github.com/onceward/onceward/internal/base/secret"
)

// resolveOutput prints the outcome of each decision, and counts the outcomes.
type resolveOutput struct {
	cmd          *cobra.Command
	json, dryRun bool
	storeFlags   string // for the reopen command that a message suggests

	bar      *progressbar.ProgressBar // draws nothing until startBar replaces it
	counts   map[resolve.Outcome]int
	lastLine int
}

type resolvedJSON struct {
	Line      int             `json:"line,omitempty"`
	Namespace string          `json:"namespace,omitempty"`
	Key       string          `json:"key,omitempty"`
	Outcome   resolve.Outcome `json:"outcome"`
	Reason    string          `json:"reason,omitempty"`
	Token     api.Token       `json:"token,omitempty"` // set for a committed or sealed key
	DryRun    bool            `json:"dry_run,omitempty"`
}

// startBar shows a progress bar, unless JSON is being printed to the terminal. The size is the
// file's, or zero if that is unknown.
func (o *resolveOutput) startBar(size int64) {
	if !o.json || !display.IsTerminal(os.Stdout) {
		o.bar = display.NewBar(os.Stderr, "resolving", size)
	}
}

// print reports one decision. Without --json, a line of a file is mentioned only if it failed. The
// line number is zero for a key that was given as an argument.
func (o *resolveOutput) print(line resolve.Line, report resolve.Report) {
	o.counts[report.Outcome]++
	o.lastLine = line.Number

	var words []string
	if line.Number > 0 {
		words = append(words, fmt.Sprint("line ", line.Number))
	}
	if line.Key != "" {
		words = append(words, fmt.Sprintf("%s in %s", display.Printable(secret.Hide(line.Key)), display.Printable(line.Namespace)))
	}
	words = append(words, o.describe(report.Outcome))
	switch {
	case o.json:
		token := cmp.Or(report.Reopenable, new(api.Record)).Token
		_ = display.JSON(o.cmd.OutOrStdout(), resolvedJSON{line.Number, line.Namespace, line.Key, report.Outcome, report.Reason, token, o.dryRun})
	case report.Reason != "":
		_ = o.bar.Clear()
		fmt.Fprintln(o.cmd.ErrOrStderr(), strings.Join(append(words, display.Printable(report.Reason)), ": "))
	case line.Number == 0:
		fmt.Fprintln(o.cmd.OutOrStdout(), strings.Join(words, ": "))
	}
	printedText := !o.json && (report.Reason != "" || line.Number == 0)
	if printedText && report.Reopenable != nil {
		fmt.Fprintln(o.cmd.ErrOrStderr(), display.Message("If that is wrong and the key should run, give your reason to: "+reopenCommand(o.storeFlags, *report.Reopenable)))
	}
	_ = o.bar.Set64(line.End)
}

func (o *resolveOutput) describe(outcome resolve.Outcome) string {
	switch {
	case outcome == resolve.Already:
		return "already settled so"
	case o.dryRun && (outcome == resolve.Committed || outcome == resolve.Released || outcome == resolve.Refused):
		return "would be " + string(outcome)
	}
	return string(outcome)
}

// summarize prints the totals for a file. If err is not nil, it also says where the work stopped.
func (o *resolveOutput) summarize(err error) {
	_ = o.bar.Clear()
	var parts []string
	for _, outcome := range []resolve.Outcome{resolve.Committed, resolve.Released, resolve.Already, resolve.Repeated, resolve.Refused, resolve.Invalid, resolve.Unknown} {
		if n := o.counts[outcome]; n > 0 {
			parts = append(parts, fmt.Sprint(n, " ", o.describe(outcome)))
		}
	}
	summary := cmp.Or(strings.Join(parts, ", "), "no keys")
	if err != nil {
		summary += fmt.Sprintf("; stopped, with nothing done after line %d", o.lastLine)
	}
	w := o.cmd.OutOrStdout()
	if o.json {
		w = o.cmd.ErrOrStderr()
	}
	fmt.Fprintln(w, summary)
}

func (o *resolveOutput) exit() exitStatus {
	switch {
	case o.counts[resolve.Unknown] > 0:
		return exitUnknown
	case o.counts[resolve.Invalid] > 0:
		return exitBadInput
	case o.counts[resolve.Refused] > 0:
		return exitFor(api.Stale)
	}
	return exitOK
}
