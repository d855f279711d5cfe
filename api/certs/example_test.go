package certs_test

import (
	"fmt"
	"os"

	"github.com/onceward/onceward/api/certs"
)

func Example() {
	dir, _ := os.MkdirTemp("", "tls")
	defer os.RemoveAll(dir)

	files, err := certs.Issue(dir, certs.Node{Name: "n1", Hosts: []string{"store.internal"}})
	if err != nil {
		panic(err)
	}
	// source.Config goes in raftfsm.Options, and source.ServerConfig() to tls.NewListener.
	source, err := certs.Load(files[0], nil)
	if err != nil {
		panic(err)
	}
	fmt.Println(source.Config().Certificates[0].Leaf.DNSNames)
	// Output: [n1 localhost store.internal]
}
