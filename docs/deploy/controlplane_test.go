//go:build linux

package deploy_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/onceward/onceward/api/certs"
	"github.com/onceward/onceward/internal/harness/launch"
	"github.com/onceward/onceward/internal/testing/testkit"
)

// isolate runs the test again, in new namespaces for the network, mounts and processes. Nothing that
// it does there can reach another host or outlast it. In that second run, isolate returns an empty
// directory, and puts a binary like the image's on PATH. In the first it returns "".
func isolate(t *testing.T, programs ...string) (dir string) {
	const variable = "DEPLOY_TEST_DIR"
	if outer := os.Getenv(variable); outer != "" {
		dir = filepath.Join(outer, "work")
		must(t, syscall.Mount("proc", "/proc", "proc", 0, ""))
		must(t, syscall.Mount("tmpfs", dir, "tmpfs", 0, "mode=755"))
		run(t, "ip", "link", "set", "lo", "up")
		return dir
	}
	t.Parallel()
	need(t, append(programs, "ip", "unshare")...)
	if out, err := try(t, "unshare", "--net", "--mount", "true"); err != nil {
		skip(t, "this test makes namespaces, which takes root: "+out)
	}
	outer := t.TempDir()
	must(t, os.Mkdir(filepath.Join(outer, "work"), 0o755))
	if launch.Race { // This shares compiled packages with the rest of .ci/run.
		must(t, launch.BuildPlain(t.Context(), "../..", filepath.Join(outer, "onceward")))
	} else {
		run(t, "env", "CGO_ENABLED=0", "go", "build", "-o", outer, "../../cmd/onceward")
	}
	inner := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.timeout=10m", "-test.run=^"+t.Name()+"$")
	inner.Env = []string{variable + "=" + outer, "PATH=" + outer + ":" + os.Getenv("PATH"), "HOME=" + outer, "TMPDIR=" + outer}
	inner.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWPID | syscall.CLONE_NEWNET, Unshareflags: syscall.CLONE_NEWNS}
	out, err := inner.CombinedOutput()
	t.Logf("%s", out)
	must(t, err)
	return ""
}

const apiServer, apiToken = "https://127.0.0.1:6443", "admin"

// controlPlane is Kubernetes without its kubelets.
type controlPlane struct{ client *http.Client }

// startControlPlane also points kubectl and helm at it.
func startControlPlane(t *testing.T, dir string) *controlPlane {
	issued, err := certs.Issue(dir, certs.Node{Name: "apiserver"})
	must(t, err)
	files := issued[0]
	config := write(t, filepath.Join(dir, "kubeconfig"), fmt.Sprintf(`{"apiVersion": "v1", "kind": "Config", "current-context": "test",
		"clusters": [{"name": "test", "cluster": {"server": %q, "certificate-authority": %q}}], "users": [{"name": "test", "user": {"token": %q}}],
		"contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}]}`, apiServer, files.CA, apiToken))
	must(t, os.Chmod(config, 0o600))
	t.Setenv("KUBECONFIG", config)

	testkit.Start(t, "etcd", "--data-dir", filepath.Join(dir, "etcd"), "--heartbeat-interval=10", "--election-timeout=100")
	testkit.Start(t, "kube-apiserver", "--etcd-servers=http://127.0.0.1:2379", "--advertise-address="+gateway, "--service-cluster-ip-range=10.96.0.0/16",
		"--tls-cert-file", files.Cert, "--tls-private-key-file", files.Key,
		"--token-auth-file", write(t, filepath.Join(dir, "tokens"), apiToken+",admin,1,system:masters"),
		"--service-account-issuer=test", "--service-account-key-file", files.Cert, "--service-account-signing-key-file", files.Key,
		"--disable-admission-plugins=TaintNodesByCondition") // No kubelet reports on the machines.
	ca, err := certs.Load(certs.Files{CA: files.CA}, nil)
	must(t, err)
	c := &controlPlane{&http.Client{Transport: &http.Transport{TLSClientConfig: ca.Config()}}}
	testkit.Eventually(t, "the API server is ready", func() bool { return c.call(http.MethodGet, "/readyz", nil, nil) == nil })

	common := []string{"--kubeconfig", config, "--leader-elect=false", "--secure-port=0"}
	// The scheduler may retry a pod just before it learns that the pod's claim is bound. By default it
	// would then wait five minutes (kubernetes/kubernetes#73216).
	testkit.Start(t, "kube-scheduler", append(common, "--pod-max-in-unschedulable-pods-duration=1s")...)
	// The CronJob controller is left out, since it would take a backup whenever the test ran across an hour.
	testkit.Start(t, "kube-controller-manager", append(common, "--kube-api-qps=500", "--controllers=statefulset,deployment,replicaset,job,"+
		"disruption,endpointslice,garbagecollector,persistentvolume-binder,pvc-protection,serviceaccount")...)
	return c
}

// call sends body, which is a merge patch if the method is PATCH, and decodes the answer into reply.
func (c *controlPlane) call(method, path string, body, reply any) error {
	text, ok := body.(string)
	encoded := []byte(text)
	if !ok && body != nil {
		encoded, _ = json.Marshal(body)
	}
	req, err := http.NewRequest(method, apiServer+path, bytes.NewReader(encoded))
	if err != nil {
		return err
	}
	req.Header.Set("Authorization", "Bearer "+apiToken)
	if method == http.MethodPatch {
		req.Header.Set("Content-Type", "application/merge-patch+json")
	}
	resp, err := c.client.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	answer, err := io.ReadAll(resp.Body)
	switch {
	case resp.StatusCode >= 300:
		return fmt.Errorf("%s %s: %s", method, path, answer)
	case err != nil || reply == nil:
		return err
	}
	return json.Unmarshal(answer, reply)
}

// addMachines adds three machines in zone a, and one each in b and c. The scheduler avoids those two
// unless it is made to use them.
func (c *controlPlane) addMachines(t *testing.T) {
	for _, name := range []string{"a1", "a2", "a3", "b1", "c1"} {
		taints := `[{"key": "busy", "effect": "PreferNoSchedule"}]`
		if name[0] == 'a' {
			taints = "[]"
		}
		must(t, c.call(http.MethodPost, "/api/v1/nodes", fmt.Sprintf(`{
			"metadata": {"name": %q, "labels": {"kubernetes.io/hostname": %[1]q, "topology.kubernetes.io/zone": %q}},
			"spec": {"taints": %s}, "status": {"capacity": {"cpu": "8", "memory": "32Gi", "pods": "20"}}}`, name, name[:1], taints), nil))
	}
}

// addVolumes adds volumes that look like new file systems. None is used by a second claim.
func (c *controlPlane) addVolumes(t *testing.T, dir string) {
	for i := range 15 {
		path := filepath.Join(dir, fmt.Sprint("volume-", i))
		must(t, os.MkdirAll(path, 0o755))
		must(t, os.Mkdir(filepath.Join(path, "lost+found"), 0o700))
		must(t, c.call(http.MethodPost, "/api/v1/persistentvolumes", fmt.Sprintf(`{"metadata": {"name": %q},
			"spec": {"capacity": {"storage": "150Gi"}, "accessModes": ["ReadWriteOnce"], "hostPath": {"path": %q}}}`, filepath.Base(path), path), nil))
	}
}

// addKind makes the API server store another program's kind of object, with any fields.
func (c *controlPlane) addKind(t *testing.T, group, kind string) {
	must(t, c.call(http.MethodPost, "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", fmt.Sprintf(`{"metadata": {"name": "%s.%s"},
		"spec": {"group": %[2]q, "scope": "Namespaced", "names": {"plural": %[1]q, "kind": %[3]q}, "versions": [{"name": "v1", "served": true,
		"storage": true, "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}}}]}}`,
		strings.ToLower(kind)+"s", group, kind), nil))
}
