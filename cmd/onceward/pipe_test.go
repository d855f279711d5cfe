package main

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/onceward/onceward/internal/testing/testkit"
)

func TestStatusReadsCredentialsFromPipesOnceForAllNodes(t *testing.T) {
	t.Parallel()
	s, addr := newShell(t), testkit.Addresses(t, 1)[0]
	token := s.want(0, "owa_", "access", "add", "operator", "--role", "admin")
	s.want(0, "", "certs", "n1")
	testkit.Start(t, binary, "serve", "--data", s.path("data"), "--listen", addr,
		"--tls-cert", s.path("tls/n1.crt"), "--tls-key", s.path("tls/n1.key"), "--access-file", s.path("access.json"))

	status := exec.Command("bash", "-c", `"$0" status --until-healthy 1m --addr "$1" --tls-ca <(cat "$2") --access-token-file /dev/stdin`,
		binary, fmt.Sprintf("%s,%[1]s", addr), s.path("tls/ca.crt"))
	status.Stdin = strings.NewReader(token)
	if out, err := status.CombinedOutput(); err != nil {
		t.Errorf("%v: %s", err, out)
	}
}
