package main

import (
	"encoding/json"
	"errors"
	"os/exec"
	"testing"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/api/client"
	"github.com/onceward/onceward/internal/testing/testkit"
)

// startShare returns a store behind `onceward share`, and a function that closes the command's input.
func startShare(t *testing.T, dir, wrongToken string) (_ *api.Store, leave func() error) {
	cmd := exec.CommandContext(t.Context(), binary, "share", "--data", dir)
	in, _ := cmd.StdinPipe()
	out, _ := cmd.StdoutPipe()
	var line map[string]string
	if err := errors.Join(cmd.Start(), json.NewDecoder(out).Decode(&line)); err != nil {
		t.Fatal(err)
	}
	store, err := client.Dial([]string{line["address"]}, client.Options{Timeout: testkit.Timeout, Cluster: line["cluster"], AccessToken: line["access_token"] + wrongToken})
	if err != nil {
		t.Fatal(err)
	}
	return store, func() error { return errors.Join(store.Close(), in.Close(), cmd.Wait()) }
}

func TestShareServesOnlyItsParentAndOutlastsTheDirectorysOwner(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	first, firstLeaves := startShare(t, dir, "")
	second, secondLeaves := startShare(t, dir, "")
	stranger, strangerLeaves := startShare(t, dir, "x")
	if _, err := stranger.Lookup(t.Context(), api.Lookup{Key: "k"}); err == nil || err.(*api.Error).Code != api.Unauthorized { //nolint:errorlint // It is not wrapped.
		t.Errorf("a stranger got %v", err)
	}
	granted, err := second.Claim(t.Context(), api.Claim{Key: "k"})
	if seen, _ := first.Claim(t.Context(), api.Claim{Key: "k"}); err != nil || seen.Outcome != api.InProgress {
		t.Fatal(seen.Outcome, err)
	}
	if err := errors.Join(firstLeaves(), strangerLeaves()); err != nil {
		t.Fatal(err)
	}
	done, err := second.Commit(t.Context(), api.Commit{Key: "k", Token: granted.Record.Token})
	history, _ := second.History(t.Context(), api.History{Key: "k"})
	if err := errors.Join(err, secondLeaves()); err != nil || done.Outcome != api.OK || len(history.Events) != 2 || history.Events[0].Actor == "" {
		t.Errorf("%s, %v; the history is %+v", done.Outcome, err, history.Events)
	}
}
