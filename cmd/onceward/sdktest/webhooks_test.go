package sdktest

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/onceward/onceward/internal/testing/testkit"
)

const guides = "../../../docs/guides/"

// post returns the status and the body, or the error. It never resends.
func post(url string, header map[string]string, body string) string {
	request, _ := http.NewRequest(http.MethodPost, url, strings.NewReader(body))
	for name, value := range header {
		request.Header.Set(name, value)
	}
	response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return err.Error()
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err != nil {
		return err.Error()
	}
	return fmt.Sprint(response.StatusCode, " ", string(answer))
}

func startListening(t *testing.T, program string, args ...string) *testkit.Process {
	t.Helper()
	p := testkit.Start(t, program, args...)
	testkit.Eventually(t, args[0]+" listens", func() bool { return strings.Contains(p.Output(), "is listening") })
	return p
}

func TestEachProxyOfTheWebhookGuideHandlesASignedEventOnce(t *testing.T) {
	t.Parallel()
	commands := testkit.ShellBlocks(t, guides+"webhooks.md")
	addrs := testkit.Addresses(t, 5)
	if len(commands) != 4 {
		t.Fatalf("the guide has %d commands", len(commands))
	}
	startListening(t, "node", "webhooks.js", addrs[4])
	for i, command := range commands {
		args := strings.Fields(strings.Replace(command, "127.0.0.1:8080", addrs[4], 1))[1:]
		sender := args[slices.Index(args, "--namespace")+1]
		startListening(t, binary(t), append(args, "--listen", addrs[i], "--data", t.TempDir())...)
		for attempt, delivery := range []struct{ id, secret, fault, want string }{
			{"evt_1", "forged", "", "400 bad signature"},
			{"evt_1", "real", "busy", "500 busy"},
			{"evt_1", "real", "", "200 handled 1"},
			{"evt_1", "real", "", "200 handled 1"},
			{"evt_2", "real", "crash", "502"},
			{"evt_2", "real", "", "409"},
			{"evt_3", "real", "", "200 handled 3"},
		} {
			// No encoder would write the body so, and its signature holds only if every byte arrives.
			body := fmt.Sprintf("{ \"id\" : %q,\r\n\t\"attempt\":%d.0, \"fault\":%q, \"name\":\"Zo\\u00eb é\"}\n", delivery.id, attempt, delivery.fault)
			asked, _ := json.Marshal(map[string]string{"sender": sender, "id": delivery.id, "secret": delivery.secret, "body": body})
			var header map[string]string
			if err := json.Unmarshal([]byte(strings.TrimPrefix(post("http://"+addrs[4]+"/sign", nil, string(asked)), "200 ")), &header); err != nil {
				t.Fatal(err)
			}
			if got := post("http://"+addrs[i]+"/"+sender, header, body); !strings.HasPrefix(got, delivery.want) {
				t.Errorf("%s, %+v: got %s", sender, delivery, got)
			}
		}
	}
}
