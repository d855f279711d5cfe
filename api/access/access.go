// Package access decides who may do what through the HTTP API. A caller sends a bearer token, which
// stands for a [Grant]. A [File] holds the grants, with only the hashes of their tokens. The file
// is therefore no secret, and every node can have a copy.
//
// These access tokens have nothing to do with a record's fencing token.
package access

import (
	"fmt"
	"slices"
	"strings"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/base/membership"
	"github.com/onceward/onceward/internal/base/names"
)

// Role is the set of calls that a grant permits.
type Role string

// These are the roles. Each also permits everything that the one before it does.
const (
	Read  Role = "read"  // lookup, list, history and namespaces; status, members and metrics
	Write Role = "write" // every operation but reopen
	Admin Role = "admin" // reopen, purge, policies, resume, backups, hashes and changes of members
)

var roles = []Role{Read, Write, Admin}

// Includes reports whether r permits everything that other does. It is false if either is not a
// known role.
func (r Role) Includes(other Role) bool {
	needed := slices.Index(roles, other)
	return needed >= 0 && slices.Index(roles, r) >= needed
}

// Grant is what the holder of a token may do.
type Grant struct {
	Name string `json:"name"` // identifies the holder; up to 63 letters, digits and ".-_"
	Role Role   `json:"role"`

	// Set exactly one of these two. An admin needs AllNamespaces, because an admin can take a
	// backup, which holds every namespace.
	Namespaces    []string `json:"namespaces,omitempty"`
	AllNamespaces bool     `json:"all_namespaces,omitzero"`
}

// Covers reports whether the grant applies to a namespace.
func (g Grant) Covers(namespace string) bool {
	return g.AllNamespaces || slices.Contains(g.Namespaces, namespace)
}

func (g Grant) check() error {
	if err := membership.CheckName(g.Name); err != nil {
		return err
	}
	switch {
	case !slices.Contains(roles, g.Role):
		return fmt.Errorf("the role of %s, %.40q, must be read, write or admin", g.Name, g.Role)
	case g.Role == Admin && !g.AllNamespaces:
		return fmt.Errorf("%s is an admin, and so needs all namespaces: a backup has them all", g.Name)
	case g.AllNamespaces == (len(g.Namespaces) > 0):
		return fmt.Errorf("%s needs either its namespaces, or all of them", g.Name)
	}
	for _, namespace := range g.Namespaces {
		if namespace == "" || names.Check(namespace, api.MaxNamespaceBytes) != nil {
			return fmt.Errorf("%s has %.200q, which cannot be a namespace", g.Name, namespace)
		}
		if strings.Contains(namespace, "*") {
			return fmt.Errorf("%s has the namespace %q, but there are no patterns; name each, or give it all", g.Name, namespace)
		}
	}
	return nil
}
