package system

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"
)

// debianPostgres matches the place where Debian installs the server, which is not on PATH.
const debianPostgres = "/usr/lib/postgresql/*/bin/postgres"

// postgresServer is an installation of PostgreSQL.
type postgresServer struct {
	bin  string
	user *syscall.Credential // nil means this program's own user
}

func preparePostgres(_ context.Context, w *Workspace) (starter, error) {
	bin, found := findPostgres(debianPostgres)
	if !found {
		return nil, unavailable("postgres and initdb are neither on PATH nor in %s", filepath.Dir(debianPostgres))
	}
	server := postgresServer{bin: bin}
	if os.Geteuid() != 0 {
		return server.start, nil
	}
	var err error
	if server.user, err = nobody(); err != nil {
		return nil, unavailable("PostgreSQL refuses to run as root, and there is no user to run it as: %v", err)
	}
	// A command changes user before it enters its directory, so this one run tests that the user
	// can reach both the program and the workspace.
	probe := server.command("postgres", "--version")
	probe.Dir = w.dir
	if err := probe.Run(); err != nil {
		return nil, unavailable("PostgreSQL refuses to run as root, and the user nobody cannot reach both %s and --dir %s: %v",
			bin, filepath.Dir(w.dir), err)
	}
	return server.start, nil
}

// findPostgres returns the directory that has postgres and initdb. It prefers the one on PATH, and
// then the newest version that the pattern matches.
func findPostgres(pattern string) (bin string, found bool) {
	installed, _ := filepath.Glob(pattern) // fails only for a malformed pattern
	major := func(program string) int {
		n, _ := strconv.Atoi(filepath.Base(filepath.Dir(filepath.Dir(program))))
		return n
	}
	slices.SortFunc(installed, func(a, b string) int { return cmp.Compare(major(b), major(a)) })
	for _, name := range append([]string{"postgres"}, installed...) {
		program, err := exec.LookPath(name)
		if err != nil {
			continue
		}
		if _, err := exec.LookPath(filepath.Join(filepath.Dir(program), "initdb")); err == nil {
			return filepath.Dir(program), true
		}
	}
	return "", false
}

func nobody() (*syscall.Credential, error) {
	account, err := user.Lookup("nobody")
	if err != nil {
		return nil, err
	}
	// Parse the ids as signed, because macOS gives the user nobody the id -2.
	uid, uidErr := strconv.ParseInt(account.Uid, 10, 64)
	gid, gidErr := strconv.ParseInt(account.Gid, 10, 64)
	return &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}, errors.Join(uidErr, gidErr)
}

func (p postgresServer) command(program string, args ...string) *exec.Cmd {
	cmd := command(filepath.Join(p.bin, program), args...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: p.user}
	return cmd
}

// launch makes a database and starts its server. It sets a password because a superuser of the
// database can run shell commands, and other users of this machine can reach the port.
func (p postgresServer) launch(in *Instance, addr, password string) error {
	host, port, err := net.SplitHostPort(addr)
	if err != nil {
		return err
	}
	data, passwordFile := filepath.Join(in.dir, "data"), filepath.Join(in.dir, "password")
	if err := os.WriteFile(passwordFile, []byte(password), 0o600); err != nil {
		return err
	}
	if p.user != nil {
		for _, path := range []string{passwordFile, in.dir} {
			if err := os.Chown(path, int(p.user.Uid), int(p.user.Gid)); err != nil {
				return err
			}
		}
	}
	// The C locale compares keys as bytes, which is fastest. --no-sync affects only initdb itself.
	initdb := p.command("initdb", "--pgdata", data, "--username", postgresUser, "--pwfile", passwordFile,
		"--auth", "scram-sha-256", "--locale", "C", "--encoding", "UTF8", "--no-sync")
	initdb.Dir = in.dir
	if output, err := initdb.CombinedOutput(); err != nil {
		return fmt.Errorf("initdb: %w\n%s", err, output)
	}
	args := []string{"-D", data, "-h", host, "-p", port, "-c", "unix_socket_directories="}
	for name, value := range postgresDurability {
		args = append(args, "-c", name+"="+value)
	}
	// End the server with SIGQUIT, because SIGKILL would leave its shared memory behind.
	return in.spawn("postgres", p.command("postgres", args...), syscall.SIGQUIT)
}
