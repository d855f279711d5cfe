// Package sdktest runs other people's clients, unmodified, against the onceward
// command. It is a module of its own, so that onceward does not depend on them.
//
// Its tests need Node.js:
//
//	npm ci && go test .
package sdktest
