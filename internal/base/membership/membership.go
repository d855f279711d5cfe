// Package membership defines the changes that an operator can make to a cluster's members, and the
// syntax of a member's name and address. It checks only syntax. Whether a change is safe is for the
// cluster's leader to decide.
package membership

import (
	"cmp"
	"fmt"
	"net"
	"regexp"
	"strconv"

	"github.com/onceward/onceward/internal/base/address"
)

// Action is what to do with a member.
type Action string

// These are the actions. Except for List, each value is the last part of its path in the HTTP API.
const (
	List   Action = ""
	Add    Action = "add"
	Move   Action = "move"
	Remove Action = "remove"
)

// Change is an action on one member.
type Change struct {
	Action      Action `json:"-"`
	Name        string `json:"name"`
	PeerAddress string `json:"peer_address,omitempty"`
}

// Check returns an error if the name or the address that the action needs is malformed.
func (c Change) Check() error {
	switch c.Action {
	case Add, Move:
		return cmp.Or(CheckName(c.Name), CheckAddress(c.Name, c.PeerAddress))
	case Remove:
		return CheckName(c.Name)
	default:
		return nil
	}
}

// The lengths are checked apart, because a counted repeat takes a millisecond to compile, at every start.
var (
	validName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]*$`)
	validHost = regexp.MustCompile(`^[A-Za-z0-9._:%-]*$`)
)

// CheckName returns an error unless name is valid for a member. Access grants follow the same rule.
func CheckName(name string) error {
	if len(name) > 63 || !validName.MatchString(name) {
		return fmt.Errorf("%.64q is not a name; use up to 63 letters, digits, dots, dashes and underscores", name)
	}
	return nil
}

// CheckAddress returns an error unless hostPort is valid as the address of a peer port. The
// member's name is used only in the error.
func CheckAddress(name, hostPort string) error {
	if err := address.Check(hostPort); err != nil {
		return fmt.Errorf("the address of %s: %w", name, err)
	}
	host, portText, _ := net.SplitHostPort(hostPort)
	if port, err := strconv.ParseUint(portText, 10, 16); err != nil || port == 0 || len(host) > 253 || !validHost.MatchString(host) {
		return fmt.Errorf("the address of %s, %.100q, must be host:port, such as 10.0.0.1:7401", name, hostPort)
	}
	return nil
}
