//go:build linux

package deploy_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"github.com/onceward/onceward/internal/testing/testkit"
)

type series struct{ Metric map[string]string }

// query fails the test if Prometheus refuses the query, and returns nothing if it does not answer yet.
func query(t *testing.T, prometheus, expr string) []series {
	t.Helper()
	resp, err := http.Get("http://" + prometheus + "/api/v1/query?query=" + url.QueryEscape(expr))
	if err != nil {
		return nil
	}
	defer resp.Body.Close()
	body, _ := io.ReadAll(resp.Body)
	if resp.StatusCode == http.StatusServiceUnavailable {
		return nil
	} else if resp.StatusCode != http.StatusOK {
		t.Fatalf("%s: %s", expr, body)
	}
	return decode[struct{ Data struct{ Result []series } }](t, string(body)).Data.Result
}

// startScraped starts a cluster of one node, a proxy, and a Prometheus that scrapes both by the example
// configuration. It returns the address of Prometheus, and a function that makes some traffic.
func startScraped(t *testing.T) (prometheus string, call func()) {
	binary, dir, addrs := build(t), t.TempDir()+"/", testkit.Addresses(t, 5)
	node, peer, proxy, proxyMetrics, prometheus := addrs[0], addrs[1], addrs[2], addrs[3], addrs[4]
	run(t, "sh", "-ec", `cd "$1"; "$0" certs n1 --dir .
		"$0" access add prometheus --role read --namespaces none > prometheus.token
		"$0" access add shop --role write --all-namespaces > shop.token`, binary, dir)
	testkit.Start(t, binary, "serve", "--name", "n1", "--peers", "n1="+peer, "--listen", node, "--data", dir+"n1",
		"--tls-cert", dir+"n1.crt", "--tls-key", dir+"n1.key", "--peer-ca", dir+"ca.crt", "--access-file", dir+"access.json")
	service := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	t.Cleanup(service.Close)
	testkit.Start(t, binary, "proxy", "--upstream", service.URL, "--single-tenant", "--namespace", "shop", "--listen", proxy, "--metrics-listen", proxyMetrics,
		"--addr", node, "--tls-ca", dir+"ca.crt", "--access-token-file", dir+"shop.token")

	config := regexp.MustCompile(`targets: .*`).ReplaceAllString(read(t, "prometheus.yml"), `targets: ["`+node+`"]`)
	config = strings.ReplaceAll(config, "15s", "500ms") + `  - {job_name: proxy, static_configs: [{targets: ["` + proxyMetrics + `"]}]}`
	write(t, dir+"alerts.yml", read(t, "alerts.yml"))
	testkit.Start(t, "prometheus", "--config.file", write(t, dir+"prometheus.yml", config), "--storage.tsdb.path", dir+"tsdb", "--web.listen-address", prometheus)
	return prometheus, func() {
		for _, key := range []string{"pay-7", ""} { // The second is refused.
			req, _ := http.NewRequest(http.MethodPost, "http://"+proxy, http.NoBody)
			req.Header.Set("Idempotency-Key", key)
			if resp, err := http.DefaultClient.Do(req); err == nil {
				_ = resp.Body.Close()
			}
		}
	}
}

func TestEachQueryOfTheDashboardFindsWhatItNames(t *testing.T) {
	t.Parallel()
	need(t, "prometheus")
	dashboard := decode[struct {
		Templating struct {
			List []struct{ Type, Query string }
		}
		Panels []struct {
			Title   string
			Targets []struct{ Expr, LegendFormat string }
		}
	}](t, read(t, "dashboard.json"))
	prometheus, call := startScraped(t)
	await := func(expr string) (found []series) {
		testkit.Eventually(t, expr+" finds something", func() bool {
			if found = query(t, prometheus, expr); len(found) == 0 {
				call()
			}
			return len(found) > 0
		})
		return found
	}

	// Each variable takes the first value that Grafana would offer.
	variables := []string{"$__rate_interval", "1m"}
	for i, name := range []string{"$job", "$guards"} {
		source := regexp.MustCompile(`^label_values\((\w+), (\w+)\)$`).FindStringSubmatch(dashboard.Templating.List[i+1].Query)
		variables = append(variables, name, await(source[1])[0].Metric[source[2]])
	}
	queries := 0
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			queries++
			expr := strings.NewReplacer(variables...).Replace(target.Expr)
			found := await(expr)
			for _, selector := range regexp.MustCompile(`\w+\{.*?\}`).FindAllString(expr, -1) {
				await(selector)
			}
			for _, label := range regexp.MustCompile(`\{\{(\w+)\}\}`).FindAllStringSubmatch(target.LegendFormat, -1) {
				// The label "namespace" is empty until some namespace is refused.
				if found[0].Metric[label[1]] == "" && label[1] != "namespace" {
					t.Errorf("%s: the legend has %s, but a series has only %v", panel.Title, label[0], found[0].Metric)
				}
			}
		}
	}
	if want := strings.Count(read(t, "dashboard.json"), `"expr"`); queries != want || want == 0 {
		t.Errorf("%d of %d queries were run", queries, want)
	}
}
