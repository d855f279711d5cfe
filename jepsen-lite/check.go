package main

import (
	"cmp"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/onceward/onceward/jepsen-lite/internal/history"
)

// newCheck returns the command that judges a saved history again, without running a cluster.
func newCheck() *cobra.Command {
	var o options
	cmd := &cobra.Command{
		Use:   "check [DIR | FILE]",
		Short: "Check a saved history again",
		Long:  "Check the history that a run saved, by default in " + defaultOut + ", and write its reports again.",
		Args:  cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			path := append(args, defaultOut)[0]
			if info, err := os.Stat(path); err == nil && info.IsDir() {
				path = filepath.Join(path, history.FileName)
			}
			h, err := history.Load(path)
			if err != nil {
				return err
			}
			o.Out = cmp.Or(o.Out, filepath.Dir(path))
			if err := makeOut(o.Out); err != nil {
				return err
			}
			r, err := o.Report(cmd.Context(), h)
			if err != nil {
				return err
			}
			return conclude(cmd, r, o.Out)
		},
	}
	cmd.Flags().StringVar(&o.Out, "out", "", "write the reports in `DIR` (default beside the history)")
	o.registerJudging(cmd.Flags())
	return cmd
}
