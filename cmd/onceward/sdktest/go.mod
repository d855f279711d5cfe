module github.com/onceward/onceward/cmd/onceward/sdktest

go 1.26.0

require (
	github.com/onceward/onceward v0.0.0
	github.com/stripe/stripe-go/v85 v85.2.0
)

require (
	github.com/dunglas/httpsfv v1.1.2 // indirect
	github.com/go-json-experiment/json v1.27.2 // indirect
	github.com/planetscale/vtprotobuf v0.6.0 // indirect
	google.golang.org/protobuf v1.36.12 // indirect
)

replace github.com/onceward/onceward => ../../..
