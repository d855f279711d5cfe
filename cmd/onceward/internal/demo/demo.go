// Package demo plays the scenes of `onceward demo`, against a mock bank that speaks HTTP.
//
// No output is canned. Each line reports something that has just happened, and the demo fails if
// the bank's ledger does not have the number of charges that a scene should leave.
package demo

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
)

// AgentCommand returns the command for a process that runs [CrashingAgent].
type AgentCommand func(ctx context.Context, dir, url string) *exec.Cmd

type demo struct {
	out   io.Writer
	dir   string
	bank  bank
	agent AgentCommand
}

// Run plays the scenes, and reports them to out. It then calls after with the directory of the last scene's store.
func Run(ctx context.Context, out io.Writer, agent AgentCommand, after func(dir string) error) error {
	dir, err := os.MkdirTemp("", "onceward-demo-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	d := &demo{out: out, dir: dir, agent: agent}

	for i, scene := range []struct {
		title   string
		order   string
		play    func(context.Context, string) error
		charges int
	}{
		{"With no store: a reply is lost, and the agent retries.", "order-1", d.withoutStore, 2},
		{"With onceward in front of the bank: the same again.", "order-2", d.withStore, 1},
		{"With onceward in the agent: it crashes between its charge and its commit.", crashOrder, d.crash, 1},
	} {
		if i > 0 {
			fmt.Fprintln(out)
		}
		fmt.Fprintf(out, "%d. %s\n", i+1, scene.title)
		if err := scene.play(ctx, scene.order); err != nil {
			return err
		}
		if err := d.count(scene.order, scene.charges); err != nil {
			return err
		}
	}
	return after(d.agentStore())
}

func (d *demo) agentStore() string { return filepath.Join(d.dir, "agent-store") }

func (d *demo) say(who, format string, args ...any) {
	fmt.Fprintf(d.out, "   %-7s %s\n", who, fmt.Sprintf(format, args...))
}

func (d *demo) count(order string, want int) error {
	charges := d.bank.find(func(c charge) bool { return c.Order == order })
	cents := 0
	for _, c := range charges {
		cents += c.Cents
	}
	d.say("ledger", "charges for %s: %d, making %d.%02d EUR", order, len(charges), cents/100, cents%100)
	if len(charges) != want {
		return fmt.Errorf("the ledger has %d charges for %s, and should have %d", len(charges), order, want)
	}
	return nil
}
