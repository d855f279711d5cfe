package engine_test

import (
	"bytes"
	"io"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/engine"
	"github.com/onceward/onceward/internal/testing/testkit"
)

func backupOf(t *testing.T, store *api.Store) ([]byte, api.Summary) {
	t.Helper()
	var data bytes.Buffer
	summary, err := store.Admin().Backup(t.Context(), &data)
	must(t, err)
	return data.Bytes(), summary
}

func restore(t *testing.T, data []byte) string {
	t.Helper()
	dir := filepath.Join(t.TempDir(), "restored")
	_, err := engine.Restore(t.Context(), dir, bytes.NewReader(data))
	must(t, err)
	return dir
}

func wantError(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Errorf("got %v, want an error with %q", err, part)
	}
}

func TestARestoreHasTheSameRecordsUnderANewID(t *testing.T) {
	t.Parallel()
	store := open(t, t.TempDir(), engine.Options{})
	do(t, store, api.Mark{Key: "done", Step: "s", Result: noise(api.MaxResultBytes)}, api.Claimed)
	held := do(t, store, api.Claim{Key: "held", Lease: time.Hour}, api.Claimed).Record.Token
	data, summary := backupOf(t, store)
	listed, err := store.List(t.Context(), api.List{})
	must(t, err)
	later := do(t, store, api.Claim{Key: "later"}, api.Claimed).Record.Token

	restored := open(t, restore(t, data), engine.Options{})
	if again, err := restored.List(t.Context(), api.List{}); !reflect.DeepEqual(again.Records, listed.Records) || err != nil || summary.Records != 2 {
		t.Errorf("%+v, backed up as %+v, is restored as %+v, %v", listed, summary, again, err)
	}
	if id := restored.Admin().Identity().Cluster; id == "" || id == summary.Cluster || summary.Cluster != store.Admin().Identity().Cluster {
		t.Errorf("the backup of %s is now %q", summary.Cluster, id)
	}
	do(t, restored, api.Claim{Key: "other", Step: "s"}, api.StepHeld)
	do(t, restored, api.Commit{Key: "held", Token: held}, api.OK)
	must(t, restored.Admin().Resume(t.Context()))
	if token := do(t, restored, api.Claim{Key: "later"}, api.Claimed).Record.Token; token <= later {
		t.Errorf("token %d follows the forgotten %d", token, later)
	}
}

// gatedWriter stops at its second write, in the middle of a backup.
type gatedWriter struct {
	bytes.Buffer
	reached, proceed chan struct{}
}

func (w *gatedWriter) Write(p []byte) (int, error) {
	if w.Len() > 0 && w.reached != nil {
		close(w.reached)
		w.reached = nil
		<-w.proceed
	}
	return w.Buffer.Write(p)
}

// holdBackup starts a backup and blocks it halfway. The returned function lets it finish.
func holdBackup(t *testing.T, store *api.Store) func() ([]byte, error) {
	reached, done := make(chan struct{}), make(chan error)
	w := &gatedWriter{reached: reached, proceed: make(chan struct{})}
	go func() {
		_, err := store.Admin().Backup(t.Context(), w)
		done <- err
	}()
	<-reached
	return func() ([]byte, error) {
		close(w.proceed)
		err := <-done
		return w.Bytes(), err
	}
}

func TestABackupIsOfOneMomentAndHoldsNothingUp(t *testing.T) {
	t.Parallel()
	store := open(t, t.TempDir(), engine.Options{})
	token := do(t, store, api.Claim{Key: "z", Lease: time.Hour}, api.Claimed).Record.Token
	finish := holdBackup(t, store)
	do(t, store, api.Commit{Key: "z", Token: token}, api.OK)
	do(t, store, api.Mark{Key: "new"}, api.Claimed)
	_, err := store.List(t.Context(), api.List{}) // which writes those to Pebble
	must(t, err)
	data, err := finish()
	must(t, err)
	restored := open(t, restore(t, data), engine.Options{})
	do(t, restored, api.Claim{Key: "z"}, api.InProgress)
	do(t, restored, api.Mark{Key: "new"}, api.Claimed)

	finish = holdBackup(t, store)
	must(t, store.Close())
	_, err = finish()
	wantError(t, err, "closed")
}

func TestARestoreThatFailsLeavesNothingToMistakeForAStore(t *testing.T) {
	t.Parallel()
	used := t.TempDir()
	store := open(t, used, engine.Options{})
	do(t, store, api.Mark{Key: "k", Result: noise(api.MaxResultBytes)}, api.Claimed)
	data, _ := backupOf(t, store)
	must(t, store.Close())
	_, err := engine.Restore(t.Context(), used, bytes.NewReader(data))
	wantError(t, err, "is not empty")

	dir := t.TempDir()
	var killed string
	_, err = engine.Restore(t.Context(), dir, io.MultiReader(bytes.NewReader(data[:len(data)-1]), readerFunc(func([]byte) (int, error) {
		killed = testkit.CopyDir(t, dir)
		return 0, io.EOF
	})))
	wantError(t, err, "cut short")
	for _, dir := range []string{dir, killed} {
		wantRefused(t, dir, "a restore that did not finish")
		_, err = engine.Restore(t.Context(), dir, bytes.NewReader(data))
		must(t, err)
		do(t, open(t, dir, engine.Options{}), api.Mark{Key: "k"}, api.Replay)
	}
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }
