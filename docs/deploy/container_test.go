//go:build linux

package deploy_test

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/onceward/onceward/internal/harness/launch"
)

type container struct {
	Name, Image, RestartPolicy string
	Command, Args              []string
	Env                        []struct {
		Name, Value string
		ValueFrom   struct {
			FieldRef                      struct{ FieldPath string }
			SecretKeyRef, ConfigMapKeyRef struct{ Name, Key string }
		}
	}
	Ports []struct {
		Name          string
		ContainerPort int
	}
	VolumeMounts []struct {
		Name, MountPath string
		ReadOnly        bool
	}
	SecurityContext                             struct{ ReadOnlyRootFilesystem bool }
	StartupProbe, LivenessProbe, ReadinessProbe *probe
}

type probe struct {
	HTTPGet *struct {
		Scheme, Path string
		Port         any
	}
	TCPSocket      *struct{ Port any }
	TimeoutSeconds int
}

// address returns the address of a port that is given by its number or its name.
func (c *container) address(host string, port any) string {
	for _, named := range c.Ports {
		if named.Name == port {
			port = named.ContainerPort
		}
	}
	return net.JoinHostPort(host, fmt.Sprint(port))
}

// image is a directory that holds a container's files.
type image struct {
	dir        string
	entrypoint []string
}

type containerRun struct {
	container
	*launch.Process
	host string
}

var reference = regexp.MustCompile(`\$\$|\$\(\w+\)`)

// commandLine returns a container's arguments and variables, with $(NAME) and $$ replaced.
func (p *podRun) commandLine(c container) (args, env []string) {
	values := map[string]string{"$$": "$"}
	for _, v := range c.Env {
		field := map[string]string{"metadata.name": p.Metadata.Name}[v.ValueFrom.FieldRef.FieldPath]
		var config struct{ Data map[string]string }
		if name := v.ValueFrom.ConfigMapKeyRef.Name; name != "" { // If it is missing, the command refuses the unexpanded argument.
			_ = p.call(http.MethodGet, "/api/v1/namespaces/"+p.Metadata.Namespace+"/configmaps/"+name, nil, &config)
		}
		value := cmp.Or(v.Value, field, config.Data[v.ValueFrom.ConfigMapKeyRef.Key], string(p.secret(p.Metadata.Namespace, v.ValueFrom.SecretKeyRef.Name)[v.ValueFrom.SecretKeyRef.Key]))
		values["$("+v.Name+")"], env = value, append(env, v.Name+"="+value)
	}
	command := c.Command
	if command == nil {
		command = p.images[c.Image].entrypoint
	}
	for _, arg := range slices.Concat(command, c.Args) {
		args = append(args, reference.ReplaceAllStringFunc(arg, func(name string) string { return cmp.Or(values[name], name) }))
	}
	return args, append(env, "PATH=/bin")
}

// mountRoot puts a container's files together at root.
func (p *podRun) mountRoot(root string, c container, volumes map[string]string) error {
	image, ok := p.images[c.Image]
	if !ok || !c.SecurityContext.ReadOnlyRootFilesystem {
		return fmt.Errorf("%s has an unknown image, or a root that it can write to", c.Name)
	}
	bind := func(from, to string, flags uintptr) error {
		return errors.Join(os.MkdirAll(to, 0o755), syscall.Mount(from, to, "", syscall.MS_BIND, ""),
			syscall.Mount("", to, "", syscall.MS_BIND|syscall.MS_REMOUNT|flags, ""))
	}
	err := errors.Join(bind(image.dir, root, 0), bind("/proc", root+"/proc", 0), bind("/dev", root+"/dev", 0),
		os.MkdirAll(p.dir+"/etc", 0o755), os.WriteFile(p.dir+"/etc/resolv.conf", []byte(resolvConf(p.Metadata.Namespace)), 0o644),
		bind(p.dir+"/etc", root+"/etc", syscall.MS_RDONLY))
	for _, m := range c.VolumeMounts {
		err = errors.Join(err, bind(volumes[m.Name], root+m.MountPath, map[bool]uintptr{true: syscall.MS_RDONLY}[m.ReadOnly]))
	}
	return errors.Join(err, syscall.Mount("", root, "", syscall.MS_BIND|syscall.MS_REMOUNT|syscall.MS_RDONLY, ""))
}

// startContainer also writes the script exec-POD, which runs a command inside the container.
func (p *podRun) startContainer(c container, volumes map[string]string) (*containerRun, error) {
	if hook := p.beforeStart.Load(); hook != nil {
		(*hook)(c.Name)
	}
	root, user := filepath.Join(p.dir, "root-"+c.Name), p.Spec.SecurityContext
	args, env := p.commandLine(c)
	nsenter, err := exec.LookPath("nsenter")
	enter := strings.Fields(fmt.Sprintf("%s -t %d -n -S %d -G %d --root=%s --wd=%[5]s --", nsenter, p.networkPID, user.RunAsUser, user.RunAsGroup, root))
	// A runtime gives the pipe to the container's user, who could not otherwise open /dev/stdin.
	script := fmt.Sprintf(`cat | { chown %d /dev/stdin; env -i %s "$@"; }`, user.RunAsUser, strings.Join(slices.Concat(env, enter), " "))
	if err := errors.Join(err, p.mountRoot(root, c, volumes), os.WriteFile(filepath.Join(p.kubelet.dir, "exec-"+p.Metadata.Name), []byte(script), 0o600)); err != nil {
		return nil, err
	}
	cmd := exec.Command(nsenter, append(enter[1:], args...)...)
	cmd.Env = env
	process, err := launch.Start(cmd, launch.Options{Name: p.Metadata.Name + "/" + c.Name, Log: filepath.Join(p.dir, "log")})
	return &containerRun{c, process, p.Status.PodIP}, err
}

// passes makes one probe. Like a kubelet, it does not verify the certificate.
func (c *containerRun) passes(p *probe) bool {
	if p == nil {
		return true
	}
	timeout := time.Duration(p.TimeoutSeconds) * time.Second
	if p.TCPSocket != nil {
		conn, err := net.DialTimeout("tcp", c.address(c.host, p.TCPSocket.Port), timeout)
		return err == nil && conn.Close() == nil
	}
	client := http.Client{Timeout: timeout, Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, DisableKeepAlives: true}}
	resp, err := client.Get(p.HTTPGet.Scheme + "://" + c.address(c.host, p.HTTPGet.Port) + p.HTTPGet.Path)
	return err == nil && resp.Body.Close() == nil && resp.StatusCode < http.StatusBadRequest
}
