// Package certs provides the TLS certificates of a store. [Issue] makes a CA and a certificate for
// each node. [Load] reads a certificate from any CA, and follows changes to its files, so that it
// can be renewed without a restart.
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

// Files holds the paths of PEM files. A node of a cluster needs all three, a standalone server
// needs Cert and Key, and a client needs only CA.
type Files struct {
	Cert string // the certificate, followed by any intermediates
	Key  string // the certificate's private key
	CA   string // the certificates to trust; by default, the system's
}

// Source holds the current contents of some [Files]. It notices a change to them within a second,
// and the change does not affect open connections. It is safe for concurrent use, and need not be
// closed.
//
// While the files are missing or invalid, a Source keeps its last valid contents and logs an error.
// That happens, for example, when a certificate has been replaced but its key has not yet. It also
// rejects a new certificate that would cut the node off: one that is not valid for the first
// certificate's name, or that is not from the CA although the first one was.
type Source struct{ current *reload.Value[tls.Config] }

// Load reads the files. Later reloads and their errors are reported to log, which may be nil.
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
			err = files.checkReplacement(config, first)
		}
		return config, err
	}, files.Cert, files.Key, files.CA)
	if err != nil {
		return nil, err
	}
	return &Source{current}, nil
}

// parse takes the contents of the certificate, the key and the CA, in that order.
func (f Files) parse(contents [][]byte) (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if f.Cert != "" {
		cert, err := tls.X509KeyPair(contents[0], contents[1])
		if err == nil && cert.Leaf == nil { // GODEBUG=x509keypairleaf=0 leaves it unset.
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

// checkReplacement refuses a config that the node's peers would reject. It applies only the checks
// that first, the config which was loaded at the start, passes itself.
func (f Files) checkReplacement(config, first *tls.Config) error {
	if leaf := first.Certificates[0].Leaf; leaf.VerifyHostname(leaf.Subject.CommonName) == nil {
		if err := config.Certificates[0].Leaf.VerifyHostname(leaf.Subject.CommonName); err != nil {
			return fmt.Errorf("%s is another node's: %w", f.Cert, err)
		}
	}
	// The first certificate may have expired by now, so verify it as of its last valid moment.
	if f.CA != "" && verify(first, first.Certificates[0].Leaf.NotAfter) == nil {
		if err := verify(config, time.Now()); err != nil {
			return fmt.Errorf("%s does not go with %s: %w", f.Cert, f.CA, err)
		}
	}
	return nil
}

// verify checks that the certificate in config chains to the CA in config, at the given time.
func verify(config *tls.Config, at time.Time) error {
	cert := config.Certificates[0]
	opts := x509.VerifyOptions{Roots: config.RootCAs, Intermediates: x509.NewCertPool(), CurrentTime: at, KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageAny}}
	intermediates, _ := x509.ParseCertificates(slices.Concat(cert.Certificate[1:]...)) // If this fails, so will Verify.
	for _, intermediate := range intermediates {
		opts.Intermediates.AddCert(intermediate)
	}
	_, err := cert.Leaf.Verify(opts)
	return err
}

// Config returns the current contents of the files, in the fields Certificates and RootCAs. The
// result does not follow later changes. Give it to a client. To a node, give the method itself as
// raftfsm.Options.TLS, so that the node does follow them.
func (s *Source) Config() *tls.Config { return s.current.Get().Clone() }

// ServerConfig returns a configuration for a listener. It presents the current certificate to each
// new connection.
func (s *Source) ServerConfig() *tls.Config {
	return &tls.Config{MinVersion: tls.VersionTLS12, GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
		if certs := s.current.Get().Certificates; len(certs) > 0 {
			return &certs[0], nil
		}
		return nil, errors.New("only a CA was loaded, and no certificate")
	}}
}

// Expires returns when the current certificate expires, or the zero time if only a CA was loaded.
func (s *Source) Expires() time.Time {
	if certs := s.current.Get().Certificates; len(certs) > 0 {
		return certs[0].Leaf.NotAfter
	}
	return time.Time{}
}
