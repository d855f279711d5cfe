// Package certs makes a CA and certificates for the nodes of a store, and reads any
// certificate so that it can be replaced while it is in use.
package certs

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/onceward/onceward/internal/base/reload"
)

// Files names PEM files. A node needs all three, a lone server the first two, and a
// client only the last.
type Files struct {
	Cert string // the certificate, and then any intermediates
	Key  string
	CA   string // the certificates to trust; by default, the system's
}

// Source is what some [Files] hold. It follows changes to them within a second. While
// they are missing or wrong, as between replacing a certificate and its key, it keeps
// what it had, and logs an error. Connections that are open are not affected.
//
// A new certificate is wrong, too, if it is not for the name that the first was made
// out to, or not from the CA though the first was.
type Source struct{ current *reload.Value[tls.Config] }

// Load reads the files. Log may be nil.
func Load(files Files, log *slog.Logger) (*Source, error) {
	switch {
	case files == Files{}:
		return nil, errors.New("no certificate or CA was given")
	case (files.Cert == "") != (files.Key == ""):
		return nil, errors.New("a certificate and its key go together")
	}
	var first *tls.Config
	current, err := reload.New(log, func(contents [][]byte) (*tls.Config, error) {
		config, err := files.parse(contents)
		first = cmp.Or(first, config)
		if err == nil && files.Cert != "" {
			err = files.succeeds(config, first)
		}
		return config, err
	}, files.Cert, files.Key, files.CA)
	if err != nil {
		return nil, err
	}
	return &Source{current}, nil
}

func (f Files) parse(contents [][]byte) (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if f.Cert != "" {
		cert, err := tls.X509KeyPair(contents[0], contents[1])
		if err == nil && cert.Leaf == nil { // GODEBUG can leave it out
			cert.Leaf, err = x509.ParseCertificate(cert.Certificate[0])
		}
		if err != nil {
			return nil, fmt.Errorf("%s and %s: %w", f.Cert, f.Key, err)
		}
		if end := cert.Leaf.NotAfter; time.Now().After(end) {
			return nil, fmt.Errorf("%s expired at %s; renew it", f.Cert, end.Format(time.RFC3339))
		}
		config.Certificates = []tls.Certificate{cert}
	}
	if f.CA != "" {
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(contents[2]) {
			return nil, fmt.Errorf("%s holds no certificate in PEM", f.CA)
		}
	}
	return config, nil
}

// succeeds refuses a config that would cut the node off, where first did not.
func (f Files) succeeds(config, first *tls.Config) error {
	if leaf := first.Certificates[0].Leaf; leaf.VerifyHostname(leaf.Subject.CommonName) == nil {
		if err := config.Certificates[0].Leaf.VerifyHostname(leaf.Subject.CommonName); err != nil {
			return fmt.Errorf("%s is another node's: %w", f.Cert, err)
		}
	}
	if f.CA != "" && verify(first, first.Certificates[0].Leaf.NotAfter) == nil {
		if err := verify(config, time.Now()); err != nil {
			return fmt.Errorf("%s does not go with %s: %w", f.Cert, f.CA, err)
		}
	}
	return nil
}

func verify(config *tls.Config, at time.Time) error {
	cert := config.Certificates[0]
	opts := x509.VerifyOptions{Roots: config.RootCAs, Intermediates: x509.NewCertPool(), CurrentTime: at, KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageAny}}
	intermediates, _ := x509.ParseCertificates(slices.Concat(cert.Certificate[1:]...)) // without them it fails
	for _, intermediate := range intermediates {
		opts.Intermediates.AddCert(intermediate)
	}
	_, err := cert.Leaf.Verify(opts)
	return err
}

// Config returns what the files hold now, as Certificates and RootCAs. Give the result
// to a client, and the method itself to a node as raftfsm.Options.TLS.
func (s *Source) Config() *tls.Config { return s.current.Get().Clone() }

// ServerConfig returns a configuration for a listener, which gives each connection the
// certificate of that moment.
func (s *Source) ServerConfig() *tls.Config {
	return &tls.Config{MinVersion: tls.VersionTLS12, GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
		if certs := s.current.Get().Certificates; len(certs) > 0 {
			return &certs[0], nil
		}
		return nil, errors.New("only a CA was loaded, and no certificate")
	}}
}

// Expires returns the end of the certificate, or the zero time if there is none.
func (s *Source) Expires() time.Time {
	if certs := s.current.Get().Certificates; len(certs) > 0 {
		return certs[0].Leaf.NotAfter
	}
	return time.Time{}
}
