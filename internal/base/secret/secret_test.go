package secret_test

import (
	"testing"

	"github.com/onceward/onceward/internal/base/secret"
)

const (
	token = "owa_ABCDEFGHIJKLMNOPQRSTUVWXYZ"
	body  = "MIGHAgEAMBMGByqGSM49AgEGCCqGSM49AwEHBG0wawIBAQQg"
)

func TestKind(t *testing.T) {
	for text, want := range map[string]string{
		"Bearer " + token:                  "an access token",
		"-----BEGIN EC PRIVATE KEY-----":   "a private key",
		"postgres://ann:hunter2@db/orders": "a URL with a password",
		"redis://:hunter2@db":              "a URL with a password",
		"iowa_CITY":                        "",
		"ssh://git@host/repo":              "",
		"https://host:8443/@ann/7?a=b:c@d": "",
		"-----BEGIN CERTIFICATE-----":      "",
	} {
		if got := secret.Kind(text); got != want {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
}

func TestHide(t *testing.T) {
	for message, want := range map[string]string{
		`"` + token[:20] + `" is no number`:                         `"owa_[hidden]" is no number`,
		"bad flag: -----BEGIN PRIVATE KEY-----\nabc\n-----END":      "bad flag: [hidden]",
		`"-----BEGIN RSA PRIVATE KEY-----\nabc" is no duration`:     `"[hidden]" is no duration`,
		"open " + body + "\nabc=: no such file":                     "open [hidden]: no such file",
		`"https://ann:p@ss@host/x?token=abc" is no number`:          `"https://[hidden]@host/x?token=[hidden]" is no number`,
		"unknown shorthand flag: 'a' in -access-token=abc":          "unknown shorthand flag: 'a' in -access-token=[hidden]",
		`key "ssh://git@iowa_city/x?id=7" at http://127.0.0.1:7400`: `key "ssh://git@iowa_city/x?id=7" at http://127.0.0.1:7400`,
	} {
		if got := secret.Hide(message); got != want {
			t.Errorf("%q: got %q, want %q", message, got, want)
		}
	}
}
