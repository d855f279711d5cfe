// Package bench measures the store. Run its benchmarks on a quiet machine:
//
//	go test ./bench -run '^$' -bench . -benchtime 5s -count 3
package bench
