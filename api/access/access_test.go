package access

import (
	"bytes"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

func add(tb testing.TB, path string, grant Grant) string {
	tb.Helper()
	token, err := Add(path, grant)
	if err != nil {
		tb.Fatal(err)
	}
	return token
}

func TestAFileFollowsItsChangesAndOutlivesItsDamage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := filepath.Join(t.TempDir(), "access.json")
		first := add(t, path, Grant{Name: "first", Role: Read, Namespaces: []string{"a"}})
		var log bytes.Buffer
		file, err := Open(path, slog.New(slog.NewTextHandler(&log, nil)))
		if err != nil {
			t.Fatal(err)
		}
		want := func(token, name string) {
			t.Helper()
			time.Sleep(time.Second) // on the fake clock
			if grant, ok := file.Authenticate(token); grant.Name != name || ok != (name != "") {
				t.Errorf("got %+v, %t; want %q", grant, ok, name)
			}
		}
		want(first, "first")
		want(first[:len(first)-1], "")
		want("", "")

		second := add(t, path, Grant{Name: "second", Role: Admin, AllNamespaces: true})
		if err := Remove(path, "first"); err != nil {
			t.Fatal(err)
		}
		want(first, "")
		want(second, "second")

		if data, _ := os.ReadFile(path); bytes.Contains(data, []byte(second)) || os.WriteFile(path, data[:len(data)/2], 0o600) != nil {
			t.Fatal("the file holds its token, or cannot be written")
		}
		want(second, "second")
		want(first, "")
		if strings.Count(log.String(), "could not reload") != 1 {
			t.Errorf("the log is:\n%s", &log)
		}
	})
}

func TestGrantsAddedAtOnceAreAllKept(t *testing.T) {
	path := filepath.Join(t.TempDir(), "access.json")
	var adding sync.WaitGroup
	for i := range 10 {
		adding.Go(func() { _, _ = Add(path, Grant{Name: fmt.Sprint(i), Role: Read, AllNamespaces: true}) })
	}
	adding.Wait()
	if file, err := Open(path, nil); err != nil || len(file.Grants()) != 10 {
		t.Errorf("got %v, %v", file, err)
	}
}

func TestAGrantThatCouldMisleadIsRefused(t *testing.T) {
	path := filepath.Join(t.TempDir(), "access.json")
	add(t, path, Grant{Name: "taken", Role: Read, AllNamespaces: true})
	before, _ := os.ReadFile(path)
	for want, grant := range map[string]Grant{
		"named taken already":       {Name: "taken", Role: Read, AllNamespaces: true},
		"is not a name":             {Name: "a\nb", Role: Read, AllNamespaces: true},
		"must be read, write or":    {Name: "a", Role: "root", AllNamespaces: true},
		"needs all namespaces":      {Name: "a", Role: Admin, Namespaces: []string{"n"}},
		"either its namespaces, or": {Name: "a", Role: Write},
		"there are no patterns":     {Name: "a", Role: Write, Namespaces: []string{"pay*"}},
	} {
		if _, err := Add(path, grant); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: got %v, want %q", grant, err, want)
		}
	}
	if after, _ := os.ReadFile(path); !bytes.Equal(before, after) {
		t.Errorf("the file is now %s", after)
	}
}

func FuzzAFileGrantsNothingByDefault(f *testing.F) {
	f.Add([]byte(`{"grants":[{"name":"a","role":"write","namespaces":["n"],"sha256":"` + hashOf("t") + `"}]}`))
	f.Add([]byte(`{"grants":[{"name":"a","role":"admin","all_namespaces":true,"sha256":"` + hashOf("") + `"}]}`))
	f.Add([]byte(`{"grants":[null]}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		c, err := parse("file", data)
		if err != nil {
			return
		}
		for _, e := range c.Grants {
			if e.SHA256 == hashOf("") || !e.Role.Includes(Read) || e.Covers("") != e.AllNamespaces || e.Role == Admin && !e.AllNamespaces {
				t.Errorf("it accepts %+v", e)
			}
		}
	})
}

func TestAChangeKeepsANarrowedMode(t *testing.T) {
	path := filepath.Join(t.TempDir(), "access.json")
	add(t, path, Grant{Name: "first", Role: Admin, AllNamespaces: true})
	if err := os.Chmod(path, 0o640); err != nil {
		t.Fatal(err)
	}
	add(t, path, Grant{Name: "second", Role: Admin, AllNamespaces: true})
	if info, err := os.Stat(path); err != nil || info.Mode() != 0o640 {
		t.Errorf("got %+v, %v; want the mode 0640", info, err)
	}
}

func TestATokenReachesNeitherTheFileNorAnError(t *testing.T) {
	path := filepath.Join(t.TempDir(), "access.json")
	token := add(t, path, Grant{Name: "first", Role: Admin, AllNamespaces: true})
	_, asName := Add(path, Grant{Name: token, Role: Admin, AllNamespaces: true})
	_, asPath := Open(token, nil)
	if err := os.WriteFile(path, fmt.Appendf(nil, `{%q: "admin"}`, token), 0o600); err != nil {
		t.Fatal(err)
	}
	_, inFile := Open(path, nil)
	for _, err := range []error{asName, asPath, inFile} {
		if err == nil || strings.Contains(err.Error(), token) {
			t.Errorf("got %v, want an error without the token", err)
		}
	}
}
