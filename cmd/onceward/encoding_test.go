package main

import (
	"os"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"

	"github.com/onceward/onceward/internal/testing/testkit"
)

var windowsEncodings = map[string]encoding.Encoding{
	"UTF-8":    unicode.UTF8BOM,
	"UTF-16LE": unicode.UTF16(unicode.LittleEndian, unicode.UseBOM),
	"UTF-16BE": unicode.UTF16(unicode.BigEndian, unicode.UseBOM),
}

// save writes text as Windows would, with a byte order mark and CRLF, and returns the bytes.
func (s shell) save(name, text string, as encoding.Encoding) string {
	s.t.Helper()
	saved, err := as.NewEncoder().String(strings.ReplaceAll(text, "\n", "\r\n"))
	if err == nil {
		err = os.WriteFile(s.path(name), []byte(saved), 0o600)
	}
	if err != nil {
		s.t.Fatal(err)
	}
	return saved
}

// doubt puts a key in doubt, and returns its token.
func (s shell) doubt(key string) string {
	s.t.Helper()
	token := strings.TrimSpace(withoutNotice(s.want(0, "", "claim", key, "--field", "token")))
	s.want(0, "in_doubt", "abandon", key, "--token", token)
	return token
}

func TestSettingsMeanTheSameInEveryEncoding(t *testing.T) {
	t.Parallel()
	for name, as := range windowsEncodings {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newShell(t)
			s.save("token", s.want(0, "", "access", "add", "operator", "--role", "admin"), as)
			s.want(0, "", "certs", "n1=store.internal")
			for _, file := range []string{"access.json", "tls/ca.crt", "tls/ca.key", "tls/n1.crt", "tls/n1.key"} {
				text, err := os.ReadFile(s.path(file))
				if err != nil {
					t.Fatal(err)
				}
				s.save(file, string(text), as)
			}
			addr := testkit.Addresses(t, 1)[0]
			server := testkit.Start(t, binary, "serve", "--listen", addr, "--data", s.path("store"),
				"--access-file", s.path("access.json"), "--tls-cert", s.path("tls/n1.crt"), "--tls-key", s.path("tls/n1.key"))
			s.want(0, "claimed", "mark", "k", "--addr", addr, "--tls-ca", "tls/ca.crt", "--access-token-file", "token", "--timeout", "1m")
			server.Stop(syscall.SIGTERM)
			s.want(0, "store.internal", "certs", "n1") // A renewal keeps the hosts.
		})
	}
}

func TestAResultFileIsTextForResolveAndBytesForCommit(t *testing.T) {
	t.Parallel()
	s := newShell(t).with("ONCEWARD_DATA=" + t.TempDir())
	for name, as := range windowsEncodings {
		saved := s.save("result", "{\"id\": \"é\"}\n", as)
		s.want(0, "committed", "resolve", name, "--token", s.doubt(name), "--ran", "--result-file", "result")
		s.want(0, `"value":{"id":"é"}`, "lookup", name, "--field", "result")

		s.want(0, "committed", "resolve", name+"/raw", "--token", s.doubt(name+"/raw"), "--ran", "--raw", "--result-file", "result")
		s.want(0, saved, "lookup", name+"/raw", "--field", "result")
		s.want(0, saved, "mark", name+"/mark", "--result-file", "result", "--field", "result")
	}
}

func TestResolveRefusesAnEmptyResult(t *testing.T) {
	t.Parallel()
	s := newShell(t).with("ONCEWARD_DATA=" + t.TempDir())
	token := s.doubt("k")
	refused := func(flag, value string) {
		t.Helper()
		for _, raw := range []string{"--raw=false", "--raw"} {
			s.want(2, "the result is empty", "resolve", "k", "--token", token, "--ran", raw, flag, value)
		}
	}
	refused("--result", "")
	refused("--result", " \n")
	refused("--result-file", "-")
	refused("--result-file", os.DevNull)
	for _, as := range windowsEncodings {
		s.save("blank", "\n", as)
		refused("--result-file", "blank")
	}
	s.save("lines", `{"key":"k","token":`+token+`,"ran":true,"result":""}`, windowsEncodings["UTF-8"])
	s.want(2, "the result is empty", "resolve", "--file", "lines")
	s.want(0, "in_doubt", "lookup", "k")

	// A holder knows that it has nothing to say, and a refusal would leave its key in doubt.
	s.want(0, "committed", "commit", "k", "--token", token, "--result-file", os.DevNull)
}
