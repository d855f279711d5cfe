package system

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/onceward/onceward/bench/internal/load"
)

func TestMain(m *testing.M) {
	ServeIfAsked()
	m.Run()
}

func newWorkspace(t *testing.T) *Workspace {
	dir := t.TempDir()
	// Under root, PostgreSQL runs as another user.
	if err := os.Chmod(filepath.Dir(dir), traversable); err != nil {
		t.Fatal(err)
	}
	w, err := NewWorkspace(dir)
	if err != nil {
		t.Fatal(err)
	}
	return w
}

func prepare(t *testing.T, w *Workspace, s *System) {
	err := s.Prepare(t.Context(), w)
	if _, ok := errors.AsType[*UnavailableError](err); ok {
		t.Skip(err)
	}
	if err != nil {
		t.Fatal(err)
	}
}

func TestEverySystemPassesItsChecksAndKeepsResults(t *testing.T) {
	w := newWorkspace(t)
	w.RoundTrip = 10 * time.Millisecond
	for _, s := range All() {
		t.Run(string(s.Name), func(t *testing.T) {
			prepare(t, w, &s)
			in, err := s.Start(t.Context(), w)
			if err != nil {
				t.Fatal(err)
			}
			if in.Version == "" {
				t.Error("it has no version")
			}
			other, err := in.NewClient()
			if err != nil {
				t.Fatal(errors.Join(err, in.Close()))
			}
			clients := []Store{in, other}
			err = load.Each(t.Context(), 8, 32, func(ctx context.Context, n uint64) error { return exercise(ctx, clients[n%2], n) })
			if err := errors.Join(err, in.Close()); err != nil {
				t.Error(err)
			}
			if _, err := os.Stat(in.dir); !errors.Is(err, os.ErrNotExist) {
				t.Errorf("its directory was not removed: %v", err)
			}
		})
	}
}

func exercise(ctx context.Context, s Store, n uint64) error {
	claimed, marked, result := fmt.Sprint("claimed-", n), fmt.Sprint("marked-", n), fmt.Appendf(nil, `"%d"`, n)
	token, err := s.Claim(ctx, claimed)
	if err != nil {
		return err
	}
	if err := errors.Join(s.Commit(ctx, claimed, token, result), s.Mark(ctx, marked, result)); err != nil {
		return err
	}
	if err := s.Mark(ctx, marked, []byte("0")); !errors.Is(err, errRefused) {
		return unexpected("a second mark", err, errRefused)
	}
	return errors.Join(Expect(ctx, s, claimed, result), Expect(ctx, s, marked, result))
}

func TestAServerThatStopsSyncingFailsItsCheck(t *testing.T) {
	sabotage := map[Name]func(context.Context, Store) (checked error){
		Valkey: func(ctx context.Context, s Store) error {
			client := s.(valkeyStore).client
			weaken := client.B().ConfigSet().ParameterValue().ParameterValue("appendfsync", "everysec").Build()
			return errors.Join(client.Do(ctx, weaken).Error(), checkValkey(ctx, client))
		},
		Postgres: func(ctx context.Context, s Store) error {
			pool := s.(postgresStore).pool
			_, err := pool.Exec(ctx, "ALTER DATABASE postgres SET synchronous_commit = off")
			pool.Reset()
			return errors.Join(err, checkPostgres(ctx, pool))
		},
	}
	w := newWorkspace(t)
	for _, s := range All() {
		if sabotage[s.Name] == nil {
			continue
		}
		t.Run(string(s.Name), func(t *testing.T) {
			prepare(t, w, &s)
			in, err := s.Start(t.Context(), w)
			if err != nil {
				t.Fatal(err)
			}
			defer in.Close()
			if err := sabotage[s.Name](t.Context(), in.Store); err == nil || !strings.Contains(err.Error(), `", not "`) {
				t.Errorf("got %v, want the setting to be named", err)
			}
		})
	}
}

func TestTheNewestPostgresIsFoundOffPath(t *testing.T) {
	root := t.TempDir()
	t.Setenv("PATH", root)
	for _, program := range []string{"9/bin/postgres", "9/bin/initdb", "17/bin/postgres", "17/bin/initdb", "18/bin/postgres"} {
		path := filepath.Join(root, program)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, nil, 0o700)); err != nil {
			t.Fatal(err)
		}
	}
	if bin, _ := findPostgres(root + "/*/bin/postgres"); bin != root+"/17/bin" {
		t.Errorf("found %q, want 17, the newest that has initdb", bin)
	}
	if bin, found := findPostgres(root + "/none/postgres"); found {
		t.Errorf("found %q, where there is none", bin)
	}
}
