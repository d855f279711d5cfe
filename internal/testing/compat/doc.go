// Package compat tests the promise that a program which follows the user docs keeps working, unless
// CHANGELOG.md lists the break.
//
// The lists in docs/api have one promised feature on each line. go.txt has the Go names that the
// README or the manual shows, cli.txt has everything that --help shows, and http.txt has everything
// in the OpenAPI document. A Go name that no doc shows is not listed, and may change.
//
// The tests fail if the docs show a feature that is not listed. To add its line, run
//
//	go test ./internal/testing/compat ./cmd/onceward -run TestCompat -update-api
//
// They also fail if a listed feature is gone, even if the docs no longer show it. To break a
// promise on purpose, explain in CHANGELOG.md what users gain and what they must do, and copy the
// feature's line into a comment there. A line is never removed from a list.
//
// Some additions break callers too: a new method in an interface that they can implement, or a new
// required field in a request. So each such set of methods or fields is also listed as a whole, on
// one line. When the set grows, that line no longer matches, and the tests fail.
package compat
