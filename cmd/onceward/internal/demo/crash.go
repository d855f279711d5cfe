package demo

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/api/once"
	"github.com/onceward/onceward/engine"
)

const crashOrder = "order-3"

// payment has a step and no key, because an agent that restarts would not remember its key.
func payment(order string) once.Op {
	return once.Op{Step: order + "/pay", Input: price, Lease: 2 * time.Second}
}

// paying returns the work of a payment. It sends the downstream key to the bank at url as the
// charge's reference, so that a reconciler can find the charge later.
func paying(url, order string) func(context.Context) (charge, error) {
	return func(ctx context.Context) (charge, error) {
		grant, _ := once.GrantFrom(ctx)
		return pay(ctx, direct, url, charge{Order: order, Cents: price, Reference: grant.DownstreamKey()})
	}
}

// CrashingAgent makes a payment through the store in dir, and writes the charge's id to out.
// Instead of committing, it then waits to be killed. If the demo dies first, parent is closed, and
// the agent returns.
func CrashingAgent(ctx context.Context, dir, url string, parent io.Reader, out io.Writer) error {
	store, err := engine.Open(dir, engine.Options{})
	if err != nil {
		return err
	}
	_, err = once.Do(ctx, store, payment(crashOrder), func(ctx context.Context) (charge, error) {
		made, err := paying(url, crashOrder)(ctx)
		if err != nil {
			return made, err
		}
		fmt.Fprintln(out, made.ID)
		_, _ = io.Copy(io.Discard, parent)
		return made, errors.New("the demo has gone")
	})
	return errors.Join(err, store.Close())
}

func (d *demo) crash(ctx context.Context, order string) error {
	dir := d.agentStore()
	return withServer(&d.bank, func(url string) error {
		if err := d.killAfterCharge(ctx, dir, url); err != nil {
			return err
		}
		store, err := engine.Open(dir, engine.Options{})
		if err != nil {
			return err
		}
		return errors.Join(d.restart(ctx, store, url, order), store.Close())
	})
}

func (d *demo) killAfterCharge(ctx context.Context, dir, url string) error {
	agent := d.agent(ctx, dir, url)
	var stderr bytes.Buffer
	agent.Stderr = &stderr
	_, stdinErr := agent.StdinPipe() // It stays open until the agent or this process exits.
	stdout, stdoutErr := agent.StdoutPipe()
	if err := errors.Join(stdinErr, stdoutErr); err != nil {
		return err
	}
	if err := agent.Start(); err != nil {
		return err
	}
	id, err := bufio.NewReader(stdout).ReadString('\n')
	_ = agent.Process.Kill()
	ended := agent.Wait()
	if err != nil {
		return fmt.Errorf("the agent made no charge: %w: %s", ended, &stderr)
	}
	d.say("agent", "process %d made the charge %s, and was killed before it could commit", agent.Process.Pid, strings.TrimSpace(id))
	return nil
}

// restart plays the agent after its crash: it retries, reconciles the key, and retries again.
func (d *demo) restart(ctx context.Context, store *api.Store, url, order string) error {
	_, err := once.Do(ctx, store, payment(order), paying(url, order))
	if once.CodeOf(err) != once.InDoubt {
		return errors.Join(errors.New("the retry should have found the key in doubt"), err)
	}
	d.say("agent", "restarts and retries: refused as %s, since it may have run", once.CodeOf(err))

	askBank := once.Reconcile(func(ctx context.Context, _ api.Record) (charge, error) {
		grant, _ := once.GrantFrom(ctx)
		found, err := call[[]charge](ctx, direct, http.MethodGet, url+"/charges?reference="+grant.DownstreamKey(), nil)
		switch {
		case err != nil:
			return charge{}, err
		case len(found) == 0:
			return charge{}, once.DidNotRun(errors.New("the bank has no such charge"))
		}
		d.say("agent", "reconciles: the bank has %s under the reference %s", found[0].ID, found[0].Reference)
		return found[0], nil
	})
	if _, err := once.Do(ctx, store, payment(order), paying(url, order), askBank); err != nil {
		return err
	}
	paid, err := once.Do(ctx, store, payment(order), paying(url, order))
	if err != nil || !paid.Replayed {
		return errors.Join(errors.New("the last retry should have been a replay"), err)
	}
	d.say("agent", "retries: %s, replayed from the store", paid.Value.ID)
	return nil
}
