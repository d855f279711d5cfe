//go:build linux

package deploy_test

import (
	"crypto/x509"
	"encoding/json"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// tryOtherValues has the API server check what the page's values leave out.
func (o *operator) tryOtherValues(t *testing.T) {
	const text = "a: \"b\" # $(POD_NAME) $$ {{ c }}\n- é"
	quoted, _ := json.Marshal(text)
	write(t, "other.yaml", `{nodes: 5, tls: {issuer: "123"}, storage: {class: "1e3"}, spread: {zones: false}, flags: {log-level: `+string(quoted)+`},
		pod: {nodeSelector: {disk: "true"}, imagePullSecrets: [{name: registry}]}, monitoring: {tokenSecret: "null"},
		backup: {claim: "0", cluster: "0123", tokenSecret: "no", schedule: "*/5 * * * *"}}`)
	accepted := json.NewDecoder(strings.NewReader(o.shell(t, `helm template true deploy/chart -f values.yaml -f other.yaml |
		kubectl create --dry-run=server --warnings-as-errors -o json -f -`)))
	var node pod
	var certificate x509.Certificate
	for accepted.More() {
		var object struct {
			Kind string
			Spec struct {
				Template pod
				DNSNames []string
			}
		}
		must(t, accepted.Decode(&object))
		switch object.Kind {
		case "StatefulSet":
			node = object.Spec.Template
		case "Certificate":
			certificate.DNSNames = object.Spec.DNSNames
		}
	}
	args, _ := (&podRun{pod: node, kubelet: o.kubelet}).commandLine(node.Spec.Containers[0])
	peers := regexp.MustCompile(`--peers=(\S+)=(\S+):`).FindAllStringSubmatch(strings.Join(args, " "), -1)
	if len(peers) != 5 || !slices.Contains(args, "--log-level="+text) {
		t.Errorf("the arguments are %q", args)
	}
	for _, peer := range peers {
		must(t, certificate.VerifyHostname(peer[1]))
		must(t, certificate.VerifyHostname(peer[2]))
	}
}

// monitor scrapes the nodes as the PodMonitor says.
func (o *operator) monitor(t *testing.T) {
	o.next(t, "monitoring:")
	type secretKey struct{ Name, Key string }
	spec := decode[struct {
		Selector            struct{ MatchLabels map[string]string }
		PodMetricsEndpoints []struct {
			Port, Scheme  string
			Authorization struct{ Credentials secretKey }
			TLSConfig     struct {
				CA         struct{ Secret secretKey }
				ServerName string
			}
		}
	}](t, run(t, "kubectl", "get", "podmonitors", "-l", "release=prometheus", "-o", "jsonpath={.items[0].spec}"))
	var selector []string
	for label, value := range spec.Selector.MatchLabels {
		selector = append(selector, label+"="+value)
	}
	must(t, o.readSecrets())
	value := func(s secretKey) string { return string(o.secret("store", s.Name)[s.Key]) }
	e, scraped := spec.PodMetricsEndpoints[0], ""
	scraper := transport(t, write(t, "scraper.crt", value(e.TLSConfig.CA.Secret)), e.TLSConfig.ServerName)
	for _, p := range o.pods(t, "store", strings.Join(selector, ",")) {
		url := e.Scheme + "://" + p.Spec.Containers[0].address(p.Status.PodIP, e.Port) + "/metrics"
		scraped += fetch(t, scraper, http.MethodGet, url, http.Header{"Authorization": {"Bearer " + value(e.Authorization.Credentials)}})
	}
	if got := strings.Count(scraped, "\nonceward_is_leader "); got != 3 {
		t.Errorf("%d nodes were scraped", got)
	}
}

// raiseAlerts gives the chart's alerts this store in trouble, beside another whose troubles they must ignore.
func (o *operator) raiseAlerts(t *testing.T) {
	write(t, "rules.json", run(t, "kubectl", "get", "prometheusrules", "-l", "release=prometheus", "-o", "jsonpath={.items[0].spec}"))
	job := run(t, "kubectl", "get", "podmonitors/onceward", "-o", `jsonpath={..relabelings[?(@.targetLabel=="job")].replacement}`)
	run(t, "promtool", "test", "rules", write(t, "rules_test.yml", strings.ReplaceAll(`
rule_files: [rules.json]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="JOB"}', values: 1x180 0x180}
      - {series: 'onceward_operations_total{job="JOB",outcome="claimed"}', values: 0+100x360}
      - {series: 'onceward_operations_total{job="JOB",outcome="unavailable"}', values: 0x180 0+100x180}
      - {series: 'onceward_paused{job="other/onceward"}', values: 1x360}
      - {series: 'kube_cronjob_status_last_schedule_time{namespace="store",cronjob="onceward-backup"}', values: 1x180 3x180}
      - {series: 'kube_cronjob_status_last_successful_time{namespace="store",cronjob="onceward-backup"}', values: 2x360}
    promql_expr_test:
      - {eval_time: 3h, expr: ALERTS, exp_samples: []}
      - eval_time: 6h
        expr: count by (alertname) (ALERTS{alertstate="firing"})
        exp_samples:
          - {labels: '{alertname="OncewardNodeDown"}', value: 1}
          - {labels: '{alertname="OncewardCallsFail"}', value: 1}
          - {labels: '{alertname="OncewardBackupFails"}', value: 1}
`, "JOB", job)))
}
