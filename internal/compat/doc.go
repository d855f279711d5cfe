// Package compat holds the project to the API that it has promised. The lists in
// docs/api have one feature a line: go.txt of the importable packages, cli.txt of
// the command, and http.txt of the OpenAPI document. Tests fail on a line whose
// feature is gone, and on a feature that has no line. To add the new lines, run
//
//	go test ./internal/compat ./cmd/onceward -run TestCompat -update-api
//
// That never removes one. To break a promise on purpose, delete its line by hand.
//
// Some additions break callers: a method of an interface that they can implement,
// or a field that a request must have. Each such set is also spelt out on a single
// line, which is gone once the set grows.
package compat
