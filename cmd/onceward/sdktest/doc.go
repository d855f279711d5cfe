// Package sdktest runs third-party SDKs, unmodified, against the onceward command: Stripe's against
// the proxy, and the MCP TypeScript SDK against the wrapper. It is a separate module, so that
// onceward does not depend on them.
//
// Its tests need Node.js and Python:
//
//	npm ci && python3 -m venv .venv && .venv/bin/pip install -r requirements.txt && go test .
package sdktest
