//go:build linux

package deploy_test

import "testing"

const requiredValues = "image=onceward:1,tls.secret=tls,access.secret=access"

func TestTheChartPassesLint(t *testing.T) {
	t.Parallel()
	need(t, "helm")
	for _, more := range []string{"nodes=3", "nodes=5,tls.issuer=ca,monitoring.tokenSecret=m,backup.claim=c,backup.cluster=0a,backup.tokenSecret=b"} {
		run(t, "helm", "lint", "--strict", "--kube-version", "1.30.0", "chart", "--set", requiredValues, "--set", more)
	}
}

func TestTheChartSaysWhatIsWrongWithItsValues(t *testing.T) {
	t.Parallel()
	need(t, "helm")
	template := func(release, values string) []string {
		return []string{"helm", "template", release, "chart", "--kube-version", "1.30.0", "--set", requiredValues, "--set", values}
	}
	for values, message := range map[string]string{
		"image=":                           "image is required",
		"tls.secret=":                      "tls.secret is required",
		"access.secret=":                   "access.secret is required",
		"backup.tokenSecret=b":             "backup.claim is required",
		"backup.claim=c":                   "backup.cluster is required",
		"backup.claim=c,backup.cluster=0a": "backup.tokenSecret is required",
		"backup.cluster=../a":              "backup.cluster.*match",
		"backup.keep=0":                    "backup.keep",
		"nodes=2":                          "nodes.*3, 5",
		"storage.size=20m":                 "storage.size.*match",
		"tls.secrets=tls":                  "secrets.*not allowed",
		"flags.insecure=yes":               "insecure",
		"pod.hostNetwork=true":             "hostNetwork",
	} {
		wantRefused(t, message, template("onceward", values)...)
	}
	wantRefused(t, "the release's name must", template("store.eu", "nodes=3")...)
}
