package client

import (
	"crypto/tls"
	"strings"
	"testing"
)

func TestAddressesAsPeopleWriteThem(t *testing.T) {
	for addr, want := range map[string]string{
		"10.0.0.1:7400":             "http://10.0.0.1:7400",
		"db.internal:80":            "http://db.internal:80",
		"db.internal":               "http://db.internal:7400",
		":7500":                     "http://127.0.0.1:7500",
		"[::1]:7400":                "http://[::1]:7400",
		"localhost:7400/":           "http://localhost:7400",
		"HTTP://localhost:7400/":    "http://localhost:7400",
		"https://example.com/once/": "https://example.com/once",
	} {
		if got, err := baseURL(" "+addr+"\n", Options{}); got != want || err != nil {
			t.Errorf("%q: got %q, %v; want %q", addr, got, err, want)
		}
	}
	for _, addr := range []string{"", "7400", "a:1,b:2", "a:1;b:2", "a b", "a:port", "a:0", "a:70000", "tcp://a:1", "a:1?x=1", "::1", "n1=a:1"} {
		if got, err := baseURL(addr, Options{}); err == nil {
			t.Errorf("%q: got %q, want an error", addr, got)
		}
	}
}

func TestDialNamesAMistakeAndRepeatsNoSecret(t *testing.T) {
	const secret = "owa_ABCDEFGHIJKLMNOPQRSTUVWXYZ"
	for _, c := range []struct{ addr, token, cause string }{
		{"http://me:hunter2@a:1", "", "a password"},
		{"http://hunter2@a:1", "", "a user"},
		{"http://me:hunter2 @a:port", "", "a password"},
		{"a:1?token=hunter2", "", "a query"},
		{secret, "", "holds an access token"},
		{"fd00::2:7400", "", "without brackets"},
		{"a:1", `"` + secret + `"`, "quotes"},
	} {
		_, err := Dial([]string{c.addr}, Options{AccessToken: c.token})
		if err == nil || !strings.Contains(err.Error(), c.cause) || strings.Contains(err.Error(), "hunter2") || strings.Contains(err.Error(), secret) {
			t.Errorf("%+v: got %v", c, err)
		}
	}
}

func TestATokenIsNotSentInTheClearByMistake(t *testing.T) {
	token, secure := Options{AccessToken: "t"}, Options{TLS: new(tls.Config)}
	for _, c := range []struct {
		addr string
		opts Options
		want string
	}{
		{"10.0.0.1", token, "https://10.0.0.1:7400"},
		{"http://10.0.0.1:7400", token, "http://10.0.0.1:7400"},
		{"localhost", token, "http://localhost:7400"},
		{"localhost", secure, "https://localhost:7400"},
		{"http://localhost:7400", secure, ""},
	} {
		if got, _ := baseURL(c.addr, c.opts); got != c.want {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}
