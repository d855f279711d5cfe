package main

import (
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/testing/testkit"
)

// Damage to the last write looks like a write that the kill cut short, which Pebble drops silently.
func TestDamageToTheLastAnswerBeforeAKillIsRefused(t *testing.T) {
	t.Parallel()
	for kind, refusal := range map[string]string{"standalone": "it had synced entry", "pebble": "it had synced entry", "bolt": "is corrupt"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			dir, addrs := t.TempDir(), testkit.Addresses(t, 2)
			args := []string{"serve", "--data", dir, "--listen", addrs[0], "--timeout", "1m"}
			if kind != "standalone" {
				args = append(args, "--name", "n1", "--peers", "n1="+addrs[1], "--log-store", kind)
			}
			server := testkit.Start(t, binary, args...)
			result := []byte("the result of the last entry")
			if _, err := testkit.Dial(t, testkit.Timeout, addrs[0]).Mark(t.Context(), api.Mark{Key: "k", Result: result}); err != nil {
				t.Fatal(err)
			}
			server.Stop(os.Kill)
			changeLastByteOf(t, dir, result)

			newShell(t).want(1, refusal, "check", "--data", dir)
			server = testkit.Start(t, binary, args...)
			testkit.Eventually(t, "it starts or refuses", func() bool {
				return strings.Contains(server.Output(), "is listening") || strings.Contains(server.Output(), refusal)
			})
			if strings.Contains(server.Output(), "is listening") || server.Wait() != 1 {
				t.Error("it has started")
			}
		})
	}
}

// changeLastByteOf damages text wherever a file under dir has it.
func changeLastByteOf(t *testing.T, dir string, text []byte) {
	t.Helper()
	changed, found := bytes.Clone(text), false
	changed[len(changed)-1] ^= 1
	err := filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		data, err := os.ReadFile(path)
		if err != nil || !bytes.Contains(data, text) {
			return err
		}
		found = true
		return os.WriteFile(path, bytes.ReplaceAll(data, text, changed), 0o600)
	})
	if err != nil || !found {
		t.Fatalf("no file was changed: %v", err)
	}
}
