// Package oncehttp makes HTTP requests safe to retry, following the IETF draft "The Idempotency-Key
// HTTP Header Field".
//
// On a server, a [Guard] runs a handler once for each key and replays its response to duplicates.
// On a client, a [Transport] gives each request a key and keeps that key across retries.
//
// A guard fails closed. When it has no response to replay and cannot be sure that the request has
// not run, it answers with an application/problem+json error, and never with a 2xx.
package oncehttp
