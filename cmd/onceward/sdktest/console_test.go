package sdktest

import (
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/onceward/onceward/internal/testing/testkit"
)

// console.js drives the browser and makes the checks. It asks this test to stop and start the processes.
func TestAnOperatorSettlesKeysInABrowserThroughAFailover(t *testing.T) {
	t.Parallel()
	browser, err := exec.LookPath("chromium")
	if err != nil {
		t.Skip("chromium is not on PATH")
	}
	if _, err := os.ReadFile("console.js"); err != nil { // This also tells Go's test cache of the file.
		t.Fatal(err)
	}
	cluster := testkit.StartCluster(t, binary(t))
	addrs := strings.Join(cluster.Addrs, ",")
	console := startListening(t, binary(t), "console", "--addr", addrs, "--timeout", "10s")
	orders, done := make(chan string), make(chan struct{})
	control := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		orders <- r.URL.Path
		<-done
	}))
	defer control.Close()
	defer close(done)

	script := exec.CommandContext(t.Context(), "node", "console.js", browser, regexp.MustCompile(`http://\S+`).FindString(console.Output()), addrs, control.URL)
	script.Stdout, script.Stderr = t.Output(), t.Output()
	ended := make(chan error, 1)
	go func() { ended <- script.Run() }()
	var down []int
	for {
		select {
		case err := <-ended:
			if err != nil {
				t.Fatal(err)
			}
			return
		case order := <-orders:
			switch order {
			case "/kill-leader":
				down = []int{cluster.Leader()}
				cluster.Nodes[down[0]].Stop(os.Kill)
			case "/kill-another":
				down = append(down, (down[0]+1)%3)
				cluster.Nodes[down[1]].Stop(os.Kill)
			case "/restart":
				for _, i := range down {
					cluster.Start(i)
				}
			case "/stop-console":
				if code := console.Stop(os.Interrupt); code != 0 {
					t.Errorf("the console exited with %d", code)
				}
			}
			done <- struct{}{}
		}
	}
}
