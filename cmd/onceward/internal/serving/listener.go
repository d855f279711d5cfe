package serving

import (
	"context"
	"crypto/tls"
	"net"
	"time"

	"github.com/onceward/onceward/internal/base/backoff"
	"github.com/onceward/onceward/internal/base/turns"
)

// connectGrace is how long a closing port waits for the TCP handshakes that are under way.
const connectGrace = 25 * time.Millisecond

// TLS is [tls.NewListener] for a listener that is given to this package, which needs to reach the
// socket beneath.
func TLS(plain net.Listener, config *tls.Config) net.Listener {
	return tlsListener{tls.NewListener(plain, paceHandshakes(config, turns.ForProcessors())), plain}
}

type tlsListener struct {
	net.Listener
	plain net.Listener
}

// closeGently closes a listener that is being served. The system resets the connections that are
// still in its backlog, whose callers may have sent their requests. So where it can, closeGently
// first has new connections refused, and waits until the backlog is empty or ctx ends.
func closeGently(ctx context.Context, listener net.Listener) {
	defer listener.Close()
	plain := listener
	if secured, ok := listener.(tlsListener); ok {
		plain = secured.plain
	}
	if tcp, ok := plain.(*net.TCPListener); ok && refuseConnections(tcp) {
		for pause := connectGrace; backoff.Sleep(ctx, pause) && hasBacklog(tcp); {
			pause = drainPoll
		}
	}
}
