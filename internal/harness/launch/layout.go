package launch

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
)

// Config is what the nodes of a cluster have in common.
type Config struct {
	Binary string   // the onceward command
	Dir    string   // holds each node's data and log; the caller removes it
	Flags  []string // added to each node's command line

	// Standalone makes a [Cluster] a single store that has no peers.
	Standalone bool
}

// Spec says how to run one node. A change to a field takes effect at the node's next start.
type Spec struct {
	Name     string
	Addr     string // the address of the node's HTTP API
	PeerAddr string // the address at which the node listens for other nodes
	Peers    string // the value of --peers; empty for a standalone store
	Dir      string // the data directory
	Log      string // the log file
	Binary   string
	Flags    []string
}

// Layout reserves ports for a cluster of size nodes, and returns the nodes' specs. It starts
// nothing. The caller closes the reservation once the nodes have ended for good.
func Layout(cfg Config, size int) (specs []Spec, reservation io.Closer, err error) {
	addrs, reservation, err := ReservePorts(2 * size)
	if err != nil {
		return nil, nil, err
	}
	peerAddrs := addrs[size:]
	for i := range size {
		dir := filepath.Join(cfg.Dir, NodeName(i))
		specs = append(specs, Spec{
			Name: NodeName(i), Addr: addrs[i], PeerAddr: peerAddrs[i], Peers: PeerList(peerAddrs),
			Dir: dir, Log: dir + ".log", Binary: cfg.Binary, Flags: cfg.Flags,
		})
	}
	return specs, reservation, nil
}

// NodeName returns the name of the node at index i: n1, n2 and so on.
func NodeName(i int) string { return fmt.Sprintf("n%d", i+1) }

// PeerList returns the value of --peers for a cluster in which node i is reached at addrs[i].
func PeerList(addrs []string) string {
	var peers []string
	for i, addr := range addrs {
		peers = append(peers, NodeName(i)+"="+addr)
	}
	return strings.Join(peers, ",")
}

// Args returns the node's command line, without the program.
func (s Spec) Args() []string {
	args := []string{"serve", "--data", s.Dir, "--listen", s.Addr}
	if s.Peers != "" {
		args = append(args, "--name", s.Name, "--peers", s.Peers)
	}
	return append(args, s.Flags...)
}

// Launch starts a process for the node, which sees none of the user's ONCEWARD_ variables. A node
// that has the race detector crashes at its first race, since nobody reads a healthy node's log.
func (s Spec) Launch() (*Process, error) {
	cmd := Command([]string{"ONCEWARD_"}, s.Binary, s.Args()...)
	cmd.Env = append(cmd.Env, "GORACE=halt_on_error=1 atexit_sleep_ms=0 "+os.Getenv("GORACE"))
	return Start(cmd, Options{Name: s.Name, Log: s.Log})
}
