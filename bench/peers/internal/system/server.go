package system

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/onceward/onceward/bench/peers/internal/child"
)

// serverVariable makes a process of this program into the server that it names.
const serverVariable = "ONCEWARD_PEERS_SERVER"

// ServeIfAsked never returns in a process that was started to be an etcd or a
// NATS server. Call it first in main, and in TestMain.
func ServeIfAsked() {
	switch Name(os.Getenv(serverVariable)) {
	case Etcd:
		serveEtcd()
	case NATS:
		if err := serveNATS(); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
	default:
		return
	}
	os.Exit(0)
}

// spawnSelf starts this program again, as a server.
func (in *Instance) spawnSelf(server Name, node string, args ...string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	cmd := command(self, args...)
	cmd.Env = append(cmd.Env, serverVariable+"="+string(server))
	return in.spawn(node, cmd, syscall.SIGKILL)
}

func (in *Instance) spawn(node string, cmd *exec.Cmd, stop syscall.Signal) error {
	cmd.Dir = in.dir
	p, err := child.Start(cmd, filepath.Join(in.dir, node+".log"), stop)
	if err != nil {
		return err
	}
	in.servers = append(in.servers, p)
	in.own(p)
	return nil
}

func (in *Instance) await(ctx context.Context, probe func(context.Context) error) error {
	return child.Await(ctx, in.servers, probe)
}

// command withholds the variables that would change a server's set-up unseen.
func command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Env = slices.DeleteFunc(os.Environ(), func(variable string) bool {
		return strings.HasPrefix(variable, "ETCD_") || strings.HasPrefix(variable, "PG")
	})
	return cmd
}

func nodeName(i int) string { return fmt.Sprintf("n%d", i+1) }

// fetch reads a server's monitoring page.
func fetch(ctx context.Context, addr, path string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+addr+path, nil)
	if err != nil {
		return nil, err
	}
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("GET %s: %s", request.URL, response.Status)
	}
	return io.ReadAll(response.Body)
}
