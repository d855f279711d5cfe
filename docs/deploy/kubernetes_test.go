//go:build linux

package deploy_test

import (
	"fmt"
	"net/http"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/onceward/onceward/api/client"
	"github.com/onceward/onceward/internal/testing/testkit"
)

// operator follows docs/kubernetes.md, in the test's working directory.
type operator struct {
	*kubelet
	blocks []string // those that have yet to be run
}

// TestTheKubernetesPageWorksWordForWord takes its steps in the order of the page, and each needs those before it.
func TestTheKubernetesPageWorksWordForWord(t *testing.T) {
	dir := isolate(t, "helm", "kubectl", "etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "promtool", "busybox", "nsenter")
	if dir == "" {
		return
	}
	o := &operator{blocks: testkit.ShellBlocks(t, "../kubernetes.md")}
	run(t, "cp", "-r", ".", filepath.Join(dir, "deploy"))
	t.Chdir(dir)
	o.kubelet = &kubelet{t: t, dir: dir, images: makeImages(t), network: startNetwork(t, dir), controlPlane: startControlPlane(t, filepath.Join(dir, "control"))}
	o.addMachines(t)
	o.addVolumes(t, dir)
	o.addKind(t, "monitoring.coreos.com", "PodMonitor")
	o.addKind(t, "monitoring.coreos.com", "PrometheusRule")
	o.addKind(t, "cert-manager.io", "Certificate")
	o.start()

	var load *load
	for _, step := range []struct {
		name string
		do   func(*testing.T)
	}{
		{"first start", o.install},
		{"other values", o.tryOtherValues},
		{"monitoring", func(t *testing.T) { o.monitor(t); load = startLoad(o.t.Context(), t) }},
		{"backup", o.backUp},
		{"alerts", o.raiseAlerts},
		{"sidecar", o.callThroughSidecar},
		{"renewal", o.renew},
		{"rolling update", o.update},
		{"stuck update", o.undoAnUpdate},
		{"lost volume", func(t *testing.T) { o.loseVolume(t); load.stop(t) }},
		{"a node down", o.refuseToStopASecondNode},
		{"all addresses changed", func(t *testing.T) { o.moveAllNodes(t); load.wantReplayed(t) }},
		{"survivor", func(t *testing.T) { o.recoverFromASurvivor(t); load.wantReplayed(t) }},
		{"all volumes lost", o.loseAllVolumes},
		{"restore", o.restore},
	} {
		if !t.Run(step.name, step.do) {
			t.Log(run(t, "kubectl", "get", "pods,pvc,events", "--all-namespaces"))
			return
		}
	}
	if len(o.blocks) > 0 {
		t.Errorf("these commands were not run: %q", o.blocks)
	}
}

// makeImages returns the store's image, a shell's, and that of a service which answers each payment
// with a new id.
func makeImages(t *testing.T) map[string]image {
	busybox, err := exec.LookPath("busybox")
	must(t, err)
	write(t, "images/shell/www/healthz", "ok")
	write(t, "images/shell/www/cgi-bin/pay", "#!/bin/sh\nprintf 'Content-Type: text/plain\\r\\n\\r\\n'; cat /proc/sys/kernel/random/uuid\n")
	run(t, "sh", "-ec", `cd images; mkdir store shell/bin; cp "$(command -v onceward)" store; cp "$0" shell/bin; chroot shell /bin/busybox --install -s /bin`, busybox)
	return map[string]image{
		"registry.example.com/onceward:1": {"images/store", []string{"/onceward"}},
		"registry.example.com/payments:1": {"images/shell", []string{"httpd", "-f", "-p", "127.0.0.1:8080", "-h", "/www"}},
		"busybox:1.37":                    {"images/shell", nil},
	}
}

// shell runs commands with the functions and the variable that earlier ones have defined.
func (o *operator) shell(t *testing.T, commands string) string {
	t.Helper()
	return run(t, "bash", "-eu", "-o", "pipefail", "-c", `
		kubectl() { if [[ $1 == exec ]]; then bash "exec-$3" "${@:5}"; else command kubectl "$@"; fi; }
		cluster=; [[ ! -e state ]] || source state
		`+commands+`
		{ declare -f; declare -p cluster; } > state`)
}

// next runs the page's next block, which must have the given text.
func (o *operator) next(t *testing.T, text string) {
	t.Helper()
	if len(o.blocks) == 0 || !strings.Contains(o.blocks[0], text) {
		t.Fatalf("the page's next commands lack %q: %q", text, o.blocks)
	}
	block := o.blocks[0]
	o.blocks = o.blocks[1:]
	o.shell(t, block)
}

func (o *operator) pods(t *testing.T, namespace, selector string) []pod {
	t.Helper()
	var list struct{ Items []pod }
	must(t, o.call(http.MethodGet, "/api/v1/namespaces/"+namespace+"/pods?labelSelector="+selector, nil, &list))
	return list.Items
}

func (o *operator) nodes(t *testing.T) []pod {
	t.Helper()
	return o.pods(t, "store", "app.kubernetes.io/name=onceward")
}

// deletePods waits until the pods are gone. The wait of kubectl itself can miss that, and then never
// ends, if a new pod takes the name at once.
func (o *operator) deletePods(t *testing.T, what string) {
	t.Helper()
	o.shell(t, "kubectl delete --wait=false "+what)
	testkit.Eventually(t, "the pods are gone", func() bool {
		return !slices.ContainsFunc(o.nodes(t), func(p pod) bool { return p.Metadata.DeletionTimestamp != "" })
	})
}

func (o *operator) install(t *testing.T) {
	run(t, "sed", "-i", "s/^minReadySeconds: .*/minReadySeconds: 0/", "deploy/chart/values.yaml")
	o.next(t, "create namespace store")
	wantRefused(t, `violates PodSecurity "restricted`, "kubectl", "run", "unconfined", "--image=busybox:1.37")
	o.next(t, "helm install")
	wantRefused(t, "bootstrap must be false", "helm", "upgrade", "onceward", "deploy/chart", "-f", "values.yaml", "--set", "bootstrap=true")
	zones := map[byte]bool{}
	for _, p := range o.nodes(t) {
		zones[p.Spec.NodeName[0]] = true
	}
	if len(zones) != 3 {
		t.Errorf("the nodes are in %d zones", len(zones))
	}
	o.shell(t, "store mark before-backup --namespace payments")
}

func (o *operator) renew(t *testing.T) {
	o.next(t, "onceward certs onceward")
	for _, p := range o.nodes(t) {
		testkit.Eventually(t, p.Metadata.Name+" has the new certificate and token", func() bool {
			status, err := dial(t, "orders.token", p.Status.PodIP).Admin().Status(t.Context())
			return err == nil && status.CertificateExpires.Equal(loadCerts(t, "tls/onceward.crt", "tls/onceward.key").Expires())
		})
	}
}

// update checks that no node is stopped until the last to start has all that the store had at that start.
// The load makes sure that it has missed some entries.
func (o *operator) update(t *testing.T) {
	var mu sync.Mutex
	var stopped []string
	var goal uint64
	// The hooks run on the kubelet's goroutines, so they cannot use a helper that ends the test.
	config := transport(t, "tls/ca.crt", addresses[0]).TLSClientConfig
	applied := func(name string) uint64 {
		var p pod
		_ = o.call(http.MethodGet, "/api/v1/namespaces/store/pods/"+name, nil, &p)
		node, err := client.Dial([]string{p.Status.PodIP}, client.Options{TLS: config, AccessTokenFile: "operator.token"})
		if err != nil {
			return 0
		}
		defer node.Close()
		status, _ := node.Admin().Status(t.Context())
		return status.AppliedIndex
	}
	o.beforeStart.Store(new(func(string) {
		mu.Lock()
		defer mu.Unlock()
		for _, name := range []string{"onceward-0", "onceward-1", "onceward-2"} {
			if name != stopped[len(stopped)-1] {
				goal = max(goal, applied(name))
			}
		}
		if goal == 0 {
			t.Error("the other nodes do not answer")
		}
	}))
	defer o.beforeStart.Store(nil)
	o.beforeStop.Store(new(func(name string) {
		mu.Lock()
		defer mu.Unlock()
		if len(stopped) > 0 && applied(stopped[len(stopped)-1]) < goal {
			t.Errorf("%s was stopped before %s had caught up", name, stopped[len(stopped)-1])
		}
		stopped = append(stopped, name)
	}))
	defer o.beforeStop.Store(nil)

	o.next(t, "helm upgrade")
	mu.Lock()
	defer mu.Unlock()
	if len(stopped) != 3 {
		t.Errorf("the update stopped %q", stopped)
	}
}

// undoAnUpdate has the update stick at its second pod, where a bare rollback would stop a healthy one as well.
func (o *operator) undoAnUpdate(t *testing.T) {
	updated := func(p pod) bool { return slices.Contains(p.Spec.Containers[0].Args, "--log-level=warn") }
	stuck := func(p pod) bool { return p.Metadata.Name == "onceward-1" && updated(p) }
	o.stuck.Store(&stuck)
	defer o.stuck.Store(nil)
	run(t, "helm", "upgrade", "onceward", "deploy/chart", "-f", "values.yaml", "--set", "flags.log-level=warn")
	testkit.Eventually(t, "the update is stuck", func() bool { return slices.ContainsFunc(o.nodes(t), stuck) })

	var first sync.Once
	o.beforeStop.Store(new(func(name string) {
		first.Do(func() {
			if name != "onceward-1" {
				t.Errorf("%s was stopped while onceward-1 was down", name)
			}
		})
	}))
	defer o.beforeStop.Store(nil)
	o.next(t, "helm rollback")
	if slices.ContainsFunc(o.nodes(t), updated) {
		t.Error("a pod has kept the update")
	}
}

func (o *operator) loseVolume(t *testing.T) {
	id := func() string {
		members, err := dial(t, "operator.token", addresses...).Admin().Members(t.Context())
		must(t, err)
		return members[1].ID
	}
	before := id()
	o.next(t, "delete pvc/data-onceward-1")
	if id() == before {
		t.Error("the node has kept its id, so its volume was not new")
	}
	run(t, "kubectl", "rollout", "status", "statefulset/onceward")
	wantRefused(t, "nodes must stay 3", "helm", "upgrade", "onceward", "deploy/chart", "-f", "values.yaml", "--set", "nodes=5")
}

func (o *operator) refuseToStopASecondNode(t *testing.T) {
	o.shell(t, "kubectl cordon a1 a2 a3 b1 c1")
	o.deletePods(t, "pod onceward-0")
	o.shell(t, `kubectl wait statefulset/onceward --for 'jsonpath={.status.readyReplicas}=2'
		kubectl wait pdb/onceward --for 'jsonpath={.status.currentHealthy}=2'`)
	upgrade := []string{"helm", "upgrade", "onceward", "deploy/chart", "-f", "values.yaml"}
	wantRefused(t, "only 2 of 3 nodes are ready", upgrade...)
	run(t, append(upgrade, "--set", "upgradeWhileDegraded=true")...)
	err := o.call(http.MethodPost, "/api/v1/namespaces/store/pods/onceward-1/eviction", `{"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "onceward-1"}}`, nil)
	if !strings.Contains(fmt.Sprint(err), "disruption budget") {
		t.Errorf("evicting a second node: %v", err)
	}
}

func (o *operator) moveAllNodes(t *testing.T) {
	o.deletePods(t, "pod onceward-1 onceward-2")
	o.shell(t, `kubectl uncordon a1 a2 a3 b1 c1
		kubectl rollout status statefulset/onceward; store status --until-healthy 1m`)
}
