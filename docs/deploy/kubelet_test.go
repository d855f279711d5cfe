//go:build linux

package deploy_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/onceward/onceward/internal/base/backoff"
	"github.com/onceward/onceward/internal/harness/launch"
)

const kubeletPoll = 100 * time.Millisecond

type metadata struct {
	Name, Namespace, UID, DeletionTimestamp string
	Labels                                  map[string]string
}

type pod struct {
	Metadata metadata
	Spec     struct {
		NodeName, RestartPolicy       string
		EnableServiceLinks            bool
		TerminationGracePeriodSeconds float64
		SecurityContext               struct{ RunAsUser, RunAsGroup, FSGroup int }
		InitContainers, Containers    []container
		Volumes                       []volume
	}
	Status struct{ PodIP string }
}

// kubelet runs the pods that the scheduler has placed, as processes. It is stricter than a real one. It
// reports a pod as ready the moment that its probe passes, and it fails the test if a container that is
// meant to keep running exits, or does not stop cleanly in time.
type kubelet struct {
	*controlPlane
	t       *testing.T
	dir     string
	network *network
	images  map[string]image
	secrets atomic.Pointer[map[string]map[string][]byte] // by NAMESPACE/NAME, and key

	// If set, these are called before a container starts, and before a pod is stopped.
	beforeStart atomic.Pointer[func(container string)]
	beforeStop  atomic.Pointer[func(pod string)]
	// If set, this tells which pods stay pending, as they do when their image cannot be pulled.
	stuck atomic.Pointer[func(pod) bool]
}

func (k *kubelet) start() {
	var running sync.WaitGroup
	k.t.Cleanup(running.Wait)
	life, deleters := k.t.Context(), map[string]context.CancelFunc{}
	running.Go(func() {
		backoff.Every(life, kubeletPoll, nil, func() {
			var pods struct{ Items []pod }
			if err := errors.Join(k.call(http.MethodGet, "/api/v1/pods", nil, &pods), k.readSecrets(), k.network.updateNames(k.controlPlane)); err != nil {
				k.t.Error(err)
			}
			for _, p := range pods.Items {
				if deleters[p.Metadata.UID] == nil && p.Spec.NodeName != "" {
					ctx, cancel := context.WithCancel(life)
					deleters[p.Metadata.UID] = cancel
					running.Go(func() { k.runPod(ctx, p) })
				}
				if cancel := deleters[p.Metadata.UID]; cancel != nil && p.Metadata.DeletionTimestamp != "" {
					cancel()
				}
			}
		})
	})
}

// podRun is a pod on its machine.
type podRun struct {
	pod
	*kubelet
	dir, url   string
	networkPID int
	containers []*containerRun // those that have yet to be stopped, in the order in which they started
}

// runPod runs a pod until ctx ends, which is when the pod is deleted.
func (k *kubelet) runPod(ctx context.Context, spec pod) {
	meta := spec.Metadata
	p := &podRun{pod: spec, kubelet: k, dir: filepath.Join(k.dir, "pods", meta.UID), url: "/api/v1/namespaces/" + meta.Namespace + "/pods/" + meta.Name}
	pid, address, detach, err := k.network.attach(meta.Name)
	if err != nil {
		k.t.Error(err)
		return
	}
	p.networkPID, p.Status.PodIP = pid, address
	p.report("Pending", false)
	if err = p.run(ctx); err != nil && ctx.Err() == nil {
		k.t.Errorf("%s: %v", meta.Name, err)
	}
	<-ctx.Done()
	if k.t.Context().Err() == nil {
		p.stop()
		detach()
		_ = k.call(http.MethodDelete, p.url, fmt.Sprintf(`{"gracePeriodSeconds": 0, "preconditions": {"uid": %q}}`, meta.UID), nil)
	} else if log, _ := os.ReadFile(filepath.Join(p.dir, "log")); k.t.Failed() {
		k.t.Logf("the log of %s:\n%s", meta.Name, launch.Excerpt(string(log), 40))
	}
}

// report ignores errors, because a pod that has finished may be removed at any time.
func (p *podRun) report(phase string, ready bool) {
	_ = p.call(http.MethodPatch, p.url+"/status", fmt.Sprintf(`{"metadata": {"uid": %q}, "status": {"phase": %q, "podIP": %q,
		"conditions": [{"type": "Ready", "status": %q, "lastTransitionTime": %q}]}}`,
		p.Metadata.UID, phase, p.Status.PodIP, map[bool]string{true: "True", false: "False"}[ready], time.Now().UTC().Format(time.RFC3339)), nil)
}

func (p *podRun) run(ctx context.Context) error {
	if p.Spec.EnableServiceLinks {
		return errors.New("any Service could add ONCEWARD_ variables to it")
	}
	if stuck := p.stuck.Load(); stuck != nil && (*stuck)(p.pod) {
		return nil
	}
	volumes, err := p.prepareVolumes()
	if err != nil {
		return err
	}
	for i, spec := range slices.Concat(p.Spec.InitContainers, p.Spec.Containers) {
		c, err := p.startContainer(spec, volumes)
		if err != nil {
			return err
		}
		if spec.RestartPolicy == "Always" || i >= len(p.Spec.InitContainers) && p.Spec.RestartPolicy == "Always" {
			p.containers = append(p.containers, c)
			if err := p.await(ctx, func() bool { return c.passes(c.StartupProbe) && c.passes(c.LivenessProbe) }); err != nil {
				return err
			}
		} else if !c.Wait().Success() {
			p.report("Failed", false)
			return nil
		}
	}
	if len(p.containers) == 0 {
		p.report("Succeeded", false)
		return nil
	}
	p.report("Running", false)
	if err := p.await(ctx, func() bool {
		return !slices.ContainsFunc(p.containers, func(c *containerRun) bool { return !c.passes(c.ReadinessProbe) })
	}); err != nil {
		return err
	}
	p.report("Running", true)
	return p.await(ctx, func() bool { return false })
}

// await looks after the pod until done returns true.
func (p *podRun) await(ctx context.Context, done func() bool) error {
	for !done() {
		for _, c := range p.containers {
			if c.Crashed() {
				return c.Close()
			}
		}
		if err := p.writeSecrets(); err != nil {
			return err
		}
		if !backoff.Sleep(ctx, kubeletPoll) {
			return ctx.Err()
		}
	}
	return nil
}

func (p *podRun) stop() {
	if hook := p.beforeStop.Load(); hook != nil {
		(*hook)(p.Metadata.Name)
	}
	began := time.Now()
	for _, c := range slices.Backward(p.containers) {
		if err := c.Stop(); err != nil {
			p.t.Error(err)
		}
	}
	if took := time.Since(began); took.Seconds() > p.Spec.TerminationGracePeriodSeconds {
		p.t.Errorf("%s took %s to stop", p.Metadata.Name, took)
	}
}
