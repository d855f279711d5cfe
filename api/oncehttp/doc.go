// Package oncehttp makes HTTP requests safe to retry, by the IETF draft "The
// Idempotency-Key HTTP Header Field".
//
// On a server, a [Guard] runs a handler once for each key and replays its
// response to duplicates. On a client, a [Transport] gives each request a key
// and keeps it across retries.
//
// A guard fails closed. Whenever it cannot be sure that a request has not run,
// it answers with an application/problem+json error, and never with a 2xx.
package oncehttp
