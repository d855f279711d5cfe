package peer

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"slices"
)

// Under TLS, each end proves that the cluster's CA has signed a certificate for its name.
// Certificates do not name addresses, so a member can move without a new one.

// CheckTLS returns an error if other nodes would refuse a node that had this config and name.
func CheckTLS(config *tls.Config, name string) error {
	switch {
	case config == nil || len(config.Certificates) == 0 || len(config.Certificates[0].Certificate) == 0:
		return errors.New("there is no certificate")
	case config.RootCAs == nil: // the system's roots would admit anybody who owns a domain
		return errors.New("there is no CA to know the other nodes by")
	}
	chain, err := x509.ParseCertificates(slices.Concat(config.Certificates[0].Certificate...))
	if err != nil {
		return err
	}
	opts := x509.VerifyOptions{DNSName: name, Roots: config.RootCAs, Intermediates: x509.NewCertPool()}
	for _, cert := range chain[1:] {
		opts.Intermediates.AddCert(cert)
	}
	for _, usage := range []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth} {
		opts.KeyUsages = []x509.ExtKeyUsage{usage}
		if _, err := chain[0].Verify(opts); err != nil {
			return fmt.Errorf("the certificate must be the CA's, for the name %s, as both server and client: %w", name, err)
		}
	}
	return nil
}

func (n *Network) mutualTLS() *tls.Config {
	given := n.tls()
	return &tls.Config{
		Certificates: given.Certificates, RootCAs: cmp.Or(given.RootCAs, x509.NewCertPool()),
		ClientCAs: cmp.Or(given.RootCAs, x509.NewCertPool()), ClientAuth: tls.RequireAndVerifyClientCert,
		MinVersion: tls.VersionTLS13, SessionTicketsDisabled: true,
	}
}

func (n *Network) asClient(conn net.Conn, callee string) (net.Conn, error) {
	if n.tls == nil {
		return conn, nil
	}
	config := n.mutualTLS()
	config.ServerName = callee
	secured := tls.Client(conn, config)
	err := secured.Handshake()
	if err != nil && !isAlert(err) && !errors.As(err, new(*tls.CertificateVerificationError)) {
		err = fmt.Errorf("%w: %w", errNotPeer, err)
	}
	return secured, err
}

func (n *Network) asServer(conn net.Conn) net.Conn {
	if n.tls == nil {
		return conn
	}
	return tls.Server(conn, n.mutualTLS())
}

// wrongCertificate returns a refusal if the caller's certificate is not for the name that the
// caller gives, and otherwise "".
func wrongCertificate(conn net.Conn, caller *Hello) string {
	secured, ok := conn.(*tls.Conn)
	if ok && secured.ConnectionState().PeerCertificates[0].VerifyHostname(caller.GetName()) != nil {
		return "the caller's certificate is not for its name"
	}
	return ""
}

// isAlert reports whether the other end broke off with a TLS alert.
func isAlert(err error) bool {
	op, ok := errors.AsType[*net.OpError](err)
	return ok && op.Op == "remote error"
}
