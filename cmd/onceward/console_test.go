package main

import (
	"io"
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/onceward/onceward/internal/testing/testkit"
)

func TestEachCommandThatOffersAConsolePrintsALinkThatWorks(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	if p := testkit.Start(t, binary, "claim", "pay-7", "--data", dir); p.Wait() != 0 {
		t.Fatal(p.Output())
	}
	for want, args := range map[string][]string{
		"standalone":  {"console", "--data", dir},
		">n3":         {"dev", "--listen", "127.0.0.1:0"},
		"order-3/pay": {"demo", "--console"},
	} {
		p, links := testkit.Start(t, binary, args...), regexp.MustCompile(`(http://\S+)\n`)
		testkit.Eventually(t, args[0]+" prints a link", func() bool { return links.MatchString(p.Output()) })
		response, err := http.Get(links.FindStringSubmatch(p.Output())[1])
		if err != nil {
			t.Fatal(err)
		}
		page, _ := io.ReadAll(response.Body)
		_ = response.Body.Close()
		if code := p.Stop(os.Interrupt); code != 0 || !strings.Contains(string(page), want) {
			t.Errorf("%s exited with %d, after it served:\n%s", args[0], code, page)
		}
	}
	if p := testkit.Start(t, binary, "console", "--listen", ":0"); p.Wait() != 2 || !strings.Contains(p.Output(), "ssh -L") {
		t.Errorf("beyond loopback: %s", p.Output())
	}
}
