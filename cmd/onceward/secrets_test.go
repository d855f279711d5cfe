package main

import (
	"os"
	"os/exec"
	"strings"
	"testing"
)

func TestASecretInTheWrongPlaceIsNeitherPrintedNorKept(t *testing.T) {
	s := newShell(t)
	token := strings.TrimSpace(s.want(0, "owa_", "access", "add", "operator", "--role", "admin"))
	s.want(0, "", "certs", "n1")
	pem, err := os.ReadFile(s.path("tls/n1.key"))
	if err != nil {
		t.Fatal(err)
	}
	key, keyBody := string(pem), strings.Split(string(pem), "\n")[1]
	refused := func(s shell, code int, args ...string) {
		t.Helper()
		out := s.want(code, "onceward: ", args...)
		for _, part := range []string{token[4:12], keyBody[48:], "hunter2"} {
			if strings.Contains(out, part) {
				t.Errorf("%q printed %q", args, out)
			}
		}
	}

	for _, secret := range []string{token, key, "https://ann:hunter2@db"} {
		for _, flag := range []string{"data", "namespace", "note", "takeover", "timeout", "cluster", "tls-ca", "access-token-file", "addr"} {
			refused(s, 2, "claim", "k", "--json", "--"+flag, secret)
			refused(s.with(variableFor(flag)+"="+secret), 2, "claim", "k")
		}
		refused(s, 2, secret)
		refused(s, 2, "help", secret)
		refused(s, 2, "status", secret)
		refused(s, 2, "claim", "--data", "store", "--", secret)
		refused(s, 2, "access", "add", "--role", "admin", "--", secret)
		refused(s, 2, "serve", "--tls-cert", "tls/n1.crt", "--tls-key", secret)
	}
	for _, address := range []string{"http://hunter2@db", "ann:hunter2,x@db", "db:7400?token=hunter2", "http://ann:hunter2/x@db"} {
		refused(s, 2, "status", "--addr", address)
		refused(s, 2, "serve", "--name", "n1", "--peers", "n1="+address)
		refused(s, 2, "serve", "--listen", address)
		refused(s, 2, "member", "add", "n4="+address)
	}
	refused(s, 2, "status", "--access-token-file", "hunter2")
	refused(s, 2, "status", "-access-token=hunter2")
	refused(s, 2, "serve", "--tls-cert", "tls/n1.crt", "--tls-key", keyBody)
	s.wantFiles("access.json", "tls")
}

func TestAFileThatTheShellMadeForASecretIsPrivate(t *testing.T) {
	s := newShell(t)
	script := exec.CommandContext(t.Context(), "sh", "-ec", `umask 022
		"$0" access add operator --role admin > token
		"$0" mark k --data store
		"$0" backup - --data store > backup`, binary)
	script.Dir = s.dir
	if out, err := script.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	for _, name := range []string{"token", "backup"} {
		if info, err := os.Stat(s.path(name)); err != nil || info.Mode() != 0o600 {
			t.Errorf("%s: got %+v, %v; want the mode 0600", name, info, err)
		}
	}
}
