package access

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/go-json-experiment/json"
)

// All of these cases must take the same time. A search that stopped at its match would find the
// first token of a full file far sooner than the last.
func BenchmarkAuthenticate(b *testing.B) {
	token := func(i int) string { return fmt.Sprintf("%s%026d", tokenPrefix, i) }
	var full contents
	for i := range maxGrants {
		full.Grants = append(full.Grants, entry{Grant{Name: fmt.Sprint(i), Role: Read, AllNamespaces: true}, hashOf(token(i))})
	}
	path := filepath.Join(b.TempDir(), "access.json")
	data, err := json.Marshal(full)
	if err == nil {
		err = os.WriteFile(path, data, 0o600)
	}
	if err != nil {
		b.Fatal(err)
	}
	file, err := Open(path, nil)
	if err != nil {
		b.Fatal(err)
	}
	for name, i := range map[string]int{"first": 0, "last": maxGrants - 1, "unknown": maxGrants} {
		b.Run(name, func(b *testing.B) {
			sent := token(i)
			for b.Loop() {
				if _, ok := file.Authenticate(sent); ok != (i < maxGrants) {
					b.Fatalf("found: %t", ok)
				}
			}
		})
	}
}
