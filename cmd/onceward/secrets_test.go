package main

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/onceward/onceward/cmd/onceward/internal/envflag"
	"github.com/onceward/onceward/internal/testing/testkit"
)

func TestASecretInTheWrongPlaceIsNeitherPrintedNorKept(t *testing.T) {
	t.Parallel()
	s := newShell(t)
	token := strings.TrimSpace(s.want(0, "owa_", "access", "add", "operator", "--role", "admin"))
	s.want(0, "", "certs", "n1")
	pem, err := os.ReadFile(s.path("tls/n1.key"))
	if err != nil {
		t.Fatal(err)
	}
	key, keyBody := string(pem), strings.Split(string(pem), "\n")[1]
	refused := func(s shell, args ...string) {
		t.Helper()
		out := s.want(2, "onceward: ", args...)
		for _, part := range []string{token[4:12], keyBody[48:], "hunter2"} {
			if strings.Contains(out, part) {
				t.Errorf("%q printed %q", args, out)
			}
		}
	}

	// If a secret is not refused, the request goes to this test's own address and nowhere else.
	unused := testkit.Addresses(t, 1)[0]
	s = s.with("ONCEWARD_ADDR="+unused, "ONCEWARD_LISTEN="+unused)
	for _, secret := range []string{token, key, "https://ann:hunter2@" + unused} {
		for _, flag := range []string{"namespace", "note", "takeover", "timeout", "cluster", "tls-ca", "access-token-file"} {
			refused(s, "claim", "k", "--json", "--"+flag, secret)
			refused(s.with(envflag.Variable(flag)+"="+secret), "claim", "k")
		}
		refused(s, secret)
		refused(s, "help", secret)
		refused(s, "status", secret)
		refused(s, "status", "--addr", unused+"/"+secret)
		refused(s, "claim", "k", "--data", secret)
		refused(s, "claim", "--data", "store", "--", secret)
		refused(s, "access", "add", "--role", "admin", "--", secret)
		refused(s, "serve", "--tls-cert", "tls/n1.crt", "--tls-key", secret)
	}
	for _, form := range []string{"http://hunter2@%s", "ann:hunter2,x@%s", "%s?token=hunter2", "http://ann:hunter2/x@%s"} {
		address := fmt.Sprintf(form, unused)
		refused(s, "status", "--addr", address)
		refused(s, "serve", "--name", "n1", "--peers", "n1="+address)
		refused(s, "serve", "--listen", address)
		refused(s, "member", "add", "n4="+address)
	}
	refused(s, "status", "--access-token-file", "hunter2")
	refused(s, "status", "-access-token=hunter2")
	refused(s, "serve", "--tls-cert", "tls/n1.crt", "--tls-key", keyBody)
	s.want(202, "argument 1: holds an access token", "run", "--data", "store", "--key", "k", "--ttl", "1h", "--", token)
	s.wantFiles("access.json", "tls")

	s.want(0, token, "run", "--data", "store", "--key", "k", "--ttl", "1h", "--", "echo", token)
}

func TestAFileThatTheShellMadeForASecretIsPrivate(t *testing.T) {
	t.Parallel()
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
