// Package sdktest runs others' software, unmodified, against the guards: Stripe's SDKs and the webhook
// senders' libraries against the proxy, the MCP SDKs against the wrapper, a NATS broker against
// once.DoEach, and the OpenTelemetry Collector's receiver against the commands that export spans. It also
// runs the guides that need Python, and the console in a browser. It is a separate module,
// so that onceward depends on none of them.
//
// Its tests need Node.js and Python, and the console's needs chromium on PATH:
//
//	npm ci && python3 -m venv .venv && .venv/bin/pip install -r requirements.txt && go test .
package sdktest
