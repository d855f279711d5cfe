package sim

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"time"
)

// Authority is a certificate authority for simulated nodes. Its certificates hold for a century on
// either side of the time at which they are made, whether that is real or fake.
type Authority struct{ root tls.Certificate }

// NewAuthority returns an authority with a new key.
func NewAuthority() Authority {
	return Authority{sign(&x509.Certificate{IsCA: true, BasicConstraintsValid: true}, nil)}
}

// Issue returns the TLS configuration of the node with that name.
func (a Authority) Issue(name string) *tls.Config {
	config := &tls.Config{Certificates: []tls.Certificate{sign(&x509.Certificate{DNSNames: []string{name}}, &a.root)}, RootCAs: x509.NewCertPool()}
	config.RootCAs.AddCert(a.root.Leaf)
	return config
}

// sign makes a key and its certificate, which is self-signed if there is no issuer.
func sign(cert *x509.Certificate, issuer *tls.Certificate) tls.Certificate {
	public, private, _ := ed25519.GenerateKey(nil) // the system's randomness never fails
	cert.NotBefore, cert.NotAfter = time.Now().AddDate(-100, 0, 0), time.Now().AddDate(100, 0, 0)
	if issuer == nil {
		cert.Subject.CommonName, issuer = "simulation", &tls.Certificate{Leaf: cert, PrivateKey: private}
	}
	der, err := x509.CreateCertificate(rand.Reader, cert, issuer.Leaf, public, issuer.PrivateKey)
	if err == nil {
		cert, err = x509.ParseCertificate(der)
	}
	if err != nil {
		panic(err) // the templates are ours, and valid
	}
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: private, Leaf: cert}
}
