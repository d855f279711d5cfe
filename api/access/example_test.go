package access_test

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/onceward/onceward/api/access"
)

func Example() {
	dir, _ := os.MkdirTemp("", "access")
	defer os.RemoveAll(dir)
	path := filepath.Join(dir, "access.json")

	token, err := access.Add(path, access.Grant{Name: "payments", Role: access.Write, Namespaces: []string{"payments"}})
	if err != nil {
		panic(err)
	}
	grants, err := access.Open(path, nil) // its Authenticate goes in server.Options
	if err != nil {
		panic(err)
	}
	grant, known := grants.Authenticate(token)
	fmt.Println(known, grant.Covers("payments"), grant.Covers("orders"))
	// Output: true true false
}
