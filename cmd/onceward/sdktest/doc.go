// Package sdktest runs third-party SDKs, unmodified, against the onceward command: Stripe's against
// the proxy, and the MCP TypeScript SDK against the wrapper. It is a separate module, so that
// onceward does not depend on them.
//
// Its tests need Node.js:
//
//	npm ci && go test .
package sdktest
