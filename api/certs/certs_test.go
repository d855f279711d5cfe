package certs

import (
	"bytes"
	"crypto/x509"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func issue(t *testing.T, dir string, node Node) Files {
	t.Helper()
	files, err := Issue(dir, node)
	if err != nil {
		t.Fatal(err)
	}
	return files[0]
}

func TestARenewalChangesOneFileAndIsPickedUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		files := issue(t, dir, Node{Name: "n1", Hosts: []string{"10.0.0.1"}, Validity: time.Hour})
		source, err := Load(files, nil)
		if err != nil {
			t.Fatal(err)
		}
		first := source.Config().Certificates[0].Leaf

		issue(t, dir, Node{Name: "n1"})
		time.Sleep(time.Second) // on the fake clock
		served, _ := source.ServerConfig().GetCertificate(nil)
		renewed := served.Leaf
		if _, err := renewed.Verify(x509.VerifyOptions{DNSName: "10.0.0.1", Roots: source.Config().RootCAs, CurrentTime: time.Now().Add(2 * time.Hour)}); err != nil {
			t.Error(err)
		}
		if !bytes.Equal(first.RawSubjectPublicKeyInfo, renewed.RawSubjectPublicKeyInfo) || !bytes.Equal(first.AuthorityKeyId, renewed.AuthorityKeyId) {
			t.Error("the key or the CA has changed")
		}

		for wrong, from := range map[string]Files{
			"half of a pair": {Cert: issue(t, dir, Node{Name: "n2"}).Cert},
			"another node's": issue(t, dir, Node{Name: "n3"}),
			"another CA's":   issue(t, t.TempDir(), Node{Name: "n1"}),
		} {
			_, _ = os.Rename(from.Cert, files.Cert), os.Rename(from.Key, files.Key)
			time.Sleep(time.Second)
			if !source.Config().Certificates[0].Leaf.Equal(renewed) {
				t.Errorf("it has taken %s", wrong)
			}
		}
	})
}

func TestKeysArePrivateAndACAIsNeverReplaced(t *testing.T) {
	dir := t.TempDir()
	files, caKey := issue(t, dir, Node{Name: "n1"}), filepath.Join(dir, "ca.key")
	for _, key := range []string{files.Key, caKey} {
		if info, err := os.Stat(key); err != nil || info.Mode().Perm() != 0o600 {
			t.Errorf("%s: %v, %v", key, info, err)
		}
	}
	before, _ := os.ReadFile(files.CA)
	_ = os.Remove(caKey)
	for want, node := range map[string]Node{
		"the CA cannot sign": {Name: "n2"},
		"named ca":           {Name: "CA"},
		"is not a name":      {Name: "../n2"},
		"neither a DNS name": {Name: "n2", Hosts: []string{"https://a"}},
	} {
		if _, err := Issue(dir, node); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: got %v, want %q", node, err, want)
		}
	}
	if after, _ := os.ReadFile(files.CA); !bytes.Equal(before, after) {
		t.Error("the CA has changed")
	}
}

func TestAKeyInPlaceOfItsPathIsNotRepeated(t *testing.T) {
	files := issue(t, t.TempDir(), Node{Name: "n1"})
	key, err := os.ReadFile(files.Key)
	if err != nil {
		t.Fatal(err)
	}
	files.Key = string(key)
	if _, err := Load(files, nil); err == nil || strings.Contains(err.Error(), strings.Split(files.Key, "\n")[2]) {
		t.Errorf("got %v, want an error without the key", err)
	}
}
