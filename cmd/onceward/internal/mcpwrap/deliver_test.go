package mcpwrap

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"
	"testing"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/guard/mcpguard"
	"github.com/onceward/onceward/internal/testing/testkit"
)

func TestAFreshKeyGetsAnAnswerThatItsClientNeverHad(t *testing.T) {
	t.Parallel()
	for name, lose := range map[string]func(r *rig, sent string){
		"it cancelled": func(r *rig, sent string) {
			r.client.say(cancelFirst)
			r.wantNothingSent()
			r.server.answer(sent, paid)
			r.awaitState("a", api.StateCommitted)
		},
		"its cancellation crossed the answer": func(r *rig, sent string) {
			r.server.answer(sent, paid)
			r.client.hear("paid")
			r.client.say(cancelFirst)
			r.server.hear("cancelled")
		},
		"it disconnected": func(r *rig, sent string) {
			_ = errors.Join(r.client.out.Close(), r.client.in.Close())
			r.server.answer(sent, paid)
			r.awaitEnd()
		},
		"it left without reading the answer": func(r *rig, sent string) {
			if runtime.GOOS != "linux" {
				r.Skip("only Linux says what a pipe's reader has taken")
			}
			r.server.answer(sent, paid)
			_, _ = r.client.in.Read(make([]byte, 1))
			_ = r.client.out.Close()
			r.awaitEnd()
		},
	} {
		t.Run(name, func(t *testing.T) {
			first := newRig(t, mcpguard.Config{})
			first.listed()
			first.client.say(call(1, "pay", "a"))
			lose(first, first.server.hear("tools/call"))

			r := wrap(t, first.store, mcpguard.Config{})
			r.listed()
			r.gets(call(1, "pay", "b"), `"text":"paid"`, "This is a replay", `"onceward/key":"a"`)
			r.runs(call(2, "pay", "on purpose"), strings.Replace(paid, "paid", "again", 1))
			r.client.hear("again")
			r.gets(call(3, "pay", "b"), `"text":"paid"`)
		})
	}
}

func TestAnAnsweredCallRunsAgainThoughTheStoreDoesNotKnowYet(t *testing.T) {
	t.Parallel()
	store, slow := newStore(t), make(chan struct{})
	defer close(slow)
	r := wrap(t, testkit.Intercept(store, func(ops []api.Op, send func() ([]api.Result, error)) ([]api.Result, error) {
		if claim, ok := ops[0].(api.Claim); ok && claim.TTL == api.MinDuration {
			<-slow
		}
		return send()
	}), mcpguard.Config{})
	r.listed()
	for id := range 3 {
		r.runs(call(id, "pay", fmt.Sprint(id)), paid)
		r.client.hear("paid")
	}
}

func TestACallThatArrivedBeforeTheAnswerIsADuplicateHoweverSlow(t *testing.T) {
	t.Parallel()
	store, slow := newStore(t), make(chan struct{})
	r := wrap(t, testkit.Intercept(store, func(ops []api.Op, send func() ([]api.Result, error)) ([]api.Result, error) {
		if claim, ok := ops[0].(api.Claim); ok && claim.Key == "b" {
			<-slow
		}
		return send()
	}), mcpguard.Config{})
	r.listed()
	r.client.say(call(2, "pay", "b"))
	r.runs(call(1, "pay", "a"), paid)
	r.client.hear(`"id":1`)
	testkit.Eventually(t, "the store knows of the delivery", func() bool {
		page, _ := store.List(t.Context(), api.List{Namespace: "mcp"})
		return len(page.Records) == 1
	})
	close(slow)
	r.client.hear(`"id":2`, "This is a replay")
}

func TestAClientThatHasClosedOurInputMayOnlyBeDrainingTheAnswer(t *testing.T) {
	t.Parallel()
	first := wrapOn(t, func(t *testing.T) (end, *os.File, *os.File) {
		client, in, out := newEnd(t)
		client.say(call(1, "pay", "a"))
		_ = client.out.Close()
		return client, in, out
	}, newStore(t), mcpguard.Config{})
	first.server.answer(first.server.hear("tools/list"), tools)
	first.server.answer(first.server.hear("tools/call"), paid)
	first.client.hear("paid")
	first.awaitEnd()

	r := wrap(t, first.store, mcpguard.Config{})
	r.listed()
	r.gets(call(1, "pay", "b"), "This is a replay")
}
