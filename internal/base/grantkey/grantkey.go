// Package grantkey holds the context key of a once.Grant. Package oncetest can therefore put a grant
// in a context, while package once gives a program no way to get one without a claim.
package grantkey

// Key is the context key.
type Key struct{}

// CommitNote is the context key of a *string. If the function that once.Do runs has set that, the commit
// has it as its note.
type CommitNote struct{}
