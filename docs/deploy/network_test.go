//go:build linux

package deploy_test

import (
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"
)

const (
	gateway = "10.244.0.1" // the test's own address, at which it serves DNS
	dnsLag  = time.Second  // how long an answer stays out of date, as it would in a cache
)

// network gives each pod an address on a bridge, and serves the names of headless Services.
type network struct {
	names atomic.Pointer[map[string]netip.Addr]

	mu    sync.Mutex
	links int
	inUse map[int]bool   // by the last byte of the address
	last  map[string]int // by pod
}

func resolvConf(namespace string) string {
	return fmt.Sprintf("nameserver %s\nsearch %s.svc.cluster.test svc.cluster.test cluster.test\noptions ndots:5\n", gateway, namespace)
}

// startNetwork also makes the test's own process resolve names as a pod does.
func startNetwork(t *testing.T, dir string) *network {
	run(t, "sh", "-ec", "ip link add pods address 02:00:00:00:00:01 type bridge; ip address add "+gateway+"/24 dev pods; ip link set pods up")
	must(t, syscall.Mount(write(t, filepath.Join(dir, "resolv.conf"), resolvConf("default")), "/etc/resolv.conf", "", syscall.MS_BIND, ""))
	net.DefaultResolver.PreferGo = true
	conn, err := net.ListenPacket("udp", gateway+":53")
	must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	n := &network{inUse: map[int]bool{}, last: map[string]int{}}
	n.names.Store(new(map[string]netip.Addr))
	go func() {
		for query := make([]byte, 1500); ; {
			size, from, err := conn.ReadFrom(query)
			if err != nil {
				return
			}
			_, _ = conn.WriteTo(n.answer(query[:size]), from)
		}
	}()
	return n
}

// answer turns a query into its answer, by RFC 1035, section 4.1.
func (n *network) answer(query []byte) []byte {
	const header, typeA, noSuchName = 12, 1, 3
	end, name := header, ""
	for ; query[end] != 0; end += 1 + int(query[end]) {
		name += string(query[end+1:end+1+int(query[end])]) + "."
	}
	reply := append([]byte{query[0], query[1], 0x85, 0x80, 0, 1, 0, 0, 0, 0, 0, 0}, query[header:end+5]...)
	address, ok := (*n.names.Load())[name]
	switch {
	case !ok:
		reply[3] |= noSuchName
	case query[end+2] == typeA:
		reply[7] = 1
		reply = append(append(reply, 0xc0, header, 0, typeA, 0, 1, 0, 0, 0, 0, 0, 4), address.AsSlice()...)
	}
	return reply
}

// updateNames reads the endpoints, and publishes those that are ready, as a cluster's DNS does.
func (n *network) updateNames(c *controlPlane) error {
	var list struct {
		Items []struct {
			Metadata  metadata
			Endpoints []struct {
				Addresses  []netip.Addr
				Hostname   string
				Conditions struct{ Ready bool }
			}
		}
	}
	err := c.call(http.MethodGet, "/apis/discovery.k8s.io/v1/endpointslices", nil, &list)
	names := map[string]netip.Addr{}
	for _, slice := range list.Items {
		for _, e := range slice.Endpoints {
			if e.Conditions.Ready && e.Hostname != "" {
				names[strings.Join([]string{e.Hostname, slice.Metadata.Labels["kubernetes.io/service-name"], slice.Metadata.Namespace, "svc.cluster.test."}, ".")] = e.Addresses[0]
			}
		}
	}
	time.AfterFunc(dnsLag, func() { n.names.Store(&names) })
	return err
}

// attach makes a pod's network namespace, and returns the id of a process in it. The pod gets the first
// free address but its last one, so a name that is out of date may lead nowhere, or to another pod.
func (n *network) attach(pod string) (pid int, address string, detach func(), _ error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	host := 2
	for n.inUse[host] || n.last[pod] == host {
		host++
	}
	n.inUse[host], n.last[pod], n.links = true, host, n.links+1
	address, link := fmt.Sprint(strings.TrimSuffix(gateway, "1"), host), fmt.Sprint("pod", n.links)

	pause := exec.Command("sleep", "infinity")
	pause.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET}
	if err := pause.Start(); err != nil {
		return 0, "", nil, err
	}
	out, err := exec.Command("sh", "-ec", fmt.Sprintf(`
		ip link add %[1]s up master pods type veth peer name eth0 address 02:00:00:00:00:%02[2]x netns %[3]d
		nsenter -t %[3]d -n sh -ec 'ip address add %[4]s/24 dev eth0; ip link set eth0 up; ip link set lo up'`,
		link, host, pause.Process.Pid, address)).CombinedOutput()
	if err != nil {
		return 0, "", nil, fmt.Errorf("%w: %s", err, out)
	}
	return pause.Process.Pid, address, func() {
		_ = exec.Command("ip", "link", "delete", link).Run()
		_ = pause.Process.Kill()
		_ = pause.Wait()
		n.mu.Lock()
		defer n.mu.Unlock()
		delete(n.inUse, host)
	}, nil
}
