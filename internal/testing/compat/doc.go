// Package compat holds the project to its promise that a program which follows
// the user docs keeps working, unless CHANGELOG.md has the break.
//
// The lists in docs/api have one promised feature a line: go.txt the Go names that
// the README or the manual shows, cli.txt all that --help shows, and http.txt all
// of the OpenAPI document. A Go name that no doc shows is not listed, and may change.
//
// Tests fail on a feature that the docs show and no line promises. To add its line, run
//
//	go test ./internal/testing/compat ./cmd/onceward -run TestCompat -update-api
//
// They also fail on a line whose feature is gone, even if the docs have dropped it
// too. To break a promise on purpose, write what users gain and the step to take in
// CHANGELOG.md, and copy the line there, in a comment. No line leaves a list.
//
// Some additions break callers: a method of an interface that they can implement,
// or a field that a request must have. Each such set is also spelt out on a single
// line, which is gone once the set grows.
package compat
