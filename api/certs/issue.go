package certs

import (
	"cmp"
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/onceward/onceward/internal/base/atomicfile"
	"github.com/onceward/onceward/internal/base/membership"
	"github.com/onceward/onceward/internal/base/reload"
)

// DefaultValidity is how long a node's certificate lasts if [Node.Validity] is zero.
const DefaultValidity = 730 * 24 * time.Hour

const (
	caName     = "ca"
	caValidity = 3650 * 24 * time.Hour
	backdating = time.Hour // lets a machine whose clock is behind accept a new certificate
)

var validDomain = regexp.MustCompile(`^(\*\.)?[A-Za-z0-9_-]+(\.[A-Za-z0-9_-]+)*$`)

// Node describes the certificate to issue for one node.
type Node struct {
	// Name is the member's name, which is what other nodes check.
	Name string

	// Hosts are the DNS names and IP addresses at which clients reach the node. The certificate is
	// also valid for Name and for loopback.
	Hosts []string

	// Validity is how long the certificate lasts, though it never outlasts its CA. The default is
	// [DefaultValidity].
	Validity time.Duration
}

// Issue writes NAME.crt and NAME.key in dir for each node, and returns their paths, in the order of
// nodes. It signs them with the CA in dir, ca.crt and ca.key. If there is none yet, it makes one
// that lasts ten years. Keep ca.key off the nodes, since it can sign a certificate for any name.
//
// To renew a certificate, issue it again. The node keeps its key, so only one file changes. It also
// keeps its hosts, unless you give some.
func Issue(dir string, nodes ...Node) ([]Files, error) {
	for _, node := range nodes {
		if err := node.check(); err != nil {
			return nil, err
		}
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	ca, err := openCA(filesOf(dir, caName))
	if err != nil {
		return nil, err
	}
	var issued []Files
	for _, node := range nodes {
		files := filesOf(dir, node.Name)
		if _, err := sign(files, node.template(files, ca.Leaf), &ca); err != nil {
			return nil, err
		}
		issued = append(issued, files)
	}
	return issued, nil
}

func filesOf(dir, name string) Files {
	return Files{Cert: filepath.Join(dir, name+".crt"), Key: filepath.Join(dir, name+".key"), CA: filepath.Join(dir, caName+".crt")}
}

func (n Node) check() error {
	if err := membership.CheckName(n.Name); err != nil {
		return err
	}
	switch {
	case strings.EqualFold(n.Name, caName):
		return errors.New("no node can be named ca, which names the CA's own files")
	case n.Validity < 0:
		return errors.New("validity: must be positive")
	}
	for _, host := range append([]string{n.Name}, n.Hosts...) {
		if net.ParseIP(host) == nil && !validDomain.MatchString(host) {
			return fmt.Errorf("%.100q is neither a DNS name nor an IP address", host)
		}
	}
	return nil
}

func (n Node) template(files Files, ca *x509.Certificate) *x509.Certificate {
	cert := &x509.Certificate{
		Subject:  pkix.Name{CommonName: n.Name},
		NotAfter: slices.MinFunc([]time.Time{time.Now().Add(cmp.Or(n.Validity, DefaultValidity)), ca.NotAfter}, time.Time.Compare),
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}
	if old := readCertificate(files.Cert); old != nil && len(n.Hosts) == 0 {
		cert.DNSNames, cert.IPAddresses = old.DNSNames, old.IPAddresses
		return cert
	}
	hosts := append([]string{n.Name, "localhost", "127.0.0.1", "::1"}, n.Hosts...)
	for i, host := range hosts {
		ip := net.ParseIP(host)
		switch {
		case slices.Contains(hosts[:i], host):
		case ip != nil:
			cert.IPAddresses = append(cert.IPAddresses, ip)
		default:
			cert.DNSNames = append(cert.DNSNames, host)
		}
	}
	return cert
}

// readCertificate returns the first certificate in a file, even if it has expired. It returns nil
// if it cannot read one.
func readCertificate(path string) *x509.Certificate {
	data, _ := reload.ReadFile(path)
	block, _ := pem.Decode(data)
	if block == nil {
		return nil
	}
	cert, _ := x509.ParseCertificate(block.Bytes)
	return cert
}

// openCA loads the CA, or creates it if its certificate does not exist.
func openCA(files Files) (tls.Certificate, error) {
	if _, err := os.Stat(files.Cert); errors.Is(err, fs.ErrNotExist) {
		return sign(files, &x509.Certificate{
			Subject: pkix.Name{CommonName: "onceward CA " + rand.Text()[:8]}, NotAfter: time.Now().Add(caValidity),
			IsCA: true, BasicConstraintsValid: true, MaxPathLenZero: true, KeyUsage: x509.KeyUsageCertSign,
		}, nil)
	}
	source, err := Load(Files{Cert: files.Cert, Key: files.Key}, nil)
	if err != nil {
		return tls.Certificate{}, fmt.Errorf("the CA cannot sign: %w", err)
	}
	return source.Config().Certificates[0], nil
}

// sign writes a certificate, and also a key if there is none yet. If ca is nil, the certificate is
// self-signed.
func sign(files Files, template *x509.Certificate, ca *tls.Certificate) (tls.Certificate, error) {
	key, err := openKey(files.Key)
	if err != nil {
		return tls.Certificate{}, err
	}
	ca = cmp.Or(ca, &tls.Certificate{Leaf: template, PrivateKey: key})
	template.NotBefore = time.Now().Add(-backdating)
	der, err := x509.CreateCertificate(rand.Reader, template, ca.Leaf, key.Public(), ca.PrivateKey)
	if err != nil {
		return tls.Certificate{}, err
	}
	leaf, err := x509.ParseCertificate(der)
	if err == nil {
		err = atomicfile.WriteBytes(files.Cert, 0o644, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))
	}
	return tls.Certificate{Leaf: leaf, PrivateKey: key}, err
}

// openKey loads a private key, or creates it if its file does not exist.
func openKey(path string) (crypto.Signer, error) {
	data, err := reload.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return createKey(path)
	} else if err != nil {
		return nil, err
	}
	if block, _ := pem.Decode(data); block != nil {
		key, _ := x509.ParsePKCS8PrivateKey(block.Bytes)
		if signer, ok := key.(crypto.Signer); ok {
			return signer, nil
		}
	}
	return nil, fmt.Errorf("%s is not a PKCS #8 key; remove it to get a new one", path)
}

func createKey(path string) (crypto.Signer, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	der, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return nil, err
	}
	return key, atomicfile.WriteBytes(path, 0o600, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}))
}
