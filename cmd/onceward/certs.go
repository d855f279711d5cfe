package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/onceward/onceward/api/certs"
	"github.com/onceward/onceward/cmd/onceward/internal/display"
)

func newCerts() *cobra.Command {
	var dir string
	var validity time.Duration
	cmd := &cobra.Command{
		Use:   "certs NAME[=HOST,...]...",
		Short: "Make a CA, and certificates for nodes",
		Long: `Make a CA, and certificates for nodes.

NAME is the name of a member, and the HOSTs are the host names and IP addresses at which clients
reach it. The first run makes ca.crt and ca.key, and later runs sign with them. Give each node its
two files and ca.crt, give clients ca.crt, and keep ca.key private.

To renew a certificate, run the command again with the same NAME. Only the .crt file changes, and
a running node reloads it.`,
		Example: "  onceward certs n1=10.0.0.1 n2=10.0.0.2 n3=10.0.0.3,store.internal",
		RunE: func(cmd *cobra.Command, args []string) error {
			nodes, err := parseNodes(args, validity)
			if err := cmp.Or(err, notEmpty(cmd.Flags(), "dir")); err != nil {
				return err
			}
			issued, err := certs.Issue(dir, nodes...)
			if err != nil {
				return failed(err)
			}
			return failed(printIssued(cmd.OutOrStdout(), issued))
		},
	}
	cmd.Flags().StringVar(&dir, "dir", "tls", "keep the files in `DIR`")
	timeoutVar(cmd.Flags(), &validity, "valid-for", certs.DefaultValidity, "make the nodes' certificates last this long")
	return cmd
}

// parseNodes reads arguments of the form NAME[=HOST,...]. It also accepts the value of --peers, so
// one argument may name several nodes, and a port after a host is dropped.
func parseNodes(args []string, validity time.Duration) (nodes []certs.Node, _ error) {
	for _, arg := range args {
		inHosts := false // whether a bare item is another host of the last node
		for _, item := range splitList([]string{arg}) {
			name, host, named := strings.Cut(item, "=")
			switch {
			case !named && inHosts:
				host = item
			case slices.ContainsFunc(nodes, func(n certs.Node) bool { return n.Name == name }):
				return nil, fmt.Errorf("%q is there twice; give all its hosts at once, as NAME=A,B", name)
			default:
				inHosts = named
				nodes = append(nodes, certs.Node{Name: name, Validity: validity})
			}
			if bare, _, err := net.SplitHostPort(host); err == nil && !strings.Contains(host, "/") {
				host = bare
			}
			if inHosts {
				node := &nodes[len(nodes)-1]
				node.Hosts = append(node.Hosts, strings.Trim(host, "[]"))
			}
		}
		if strings.HasSuffix(strings.TrimSpace(arg), ",") && inHosts {
			return nil, fmt.Errorf("%q ends in a comma; write a node's hosts with no spaces, as NAME=A,B", arg)
		}
	}
	if len(nodes) == 0 {
		return nil, errors.New("name the nodes, as in: onceward certs n1=10.0.0.1 n2=10.0.0.2 n3=10.0.0.3")
	}
	return nodes, nil
}

func printIssued(w io.Writer, issued []certs.Files) error {
	t := display.NewTable(w)
	t.Row("CERTIFICATE", "KEY", "CA", "EXPIRES", "VALID FOR")
	for _, files := range issued {
		source, err := certs.Load(files, nil)
		if err != nil {
			return err
		}
		cert := source.Config().Certificates[0].Leaf
		hosts := slices.Clone(cert.DNSNames)
		for _, ip := range cert.IPAddresses {
			hosts = append(hosts, ip.String())
		}
		t.Row(files.Cert, files.Key, files.CA, cert.NotAfter.Format(time.DateOnly), strings.Join(hosts, ", "))
	}
	return t.Flush()
}
