package system

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"
)

const verifyTimeout = 30 * time.Second

// verify checks that the store enforces the conditions on its writes. A store that ignored them
// would still pass every timed operation, and would be unfairly fast.
func verify(ctx context.Context, s Store) error {
	ctx, cancel := context.WithTimeout(ctx, verifyTimeout)
	defer cancel()
	const key = "start-up-check"
	result, other := []byte(`"result"`), []byte(`"other"`)

	if _, err := s.Lookup(ctx, key); !errors.Is(err, errAbsent) {
		return unexpected("a lookup of a fresh key", err, errAbsent)
	}
	token, err := s.Claim(ctx, key)
	if err != nil {
		return fmt.Errorf("claim: %w", err)
	}
	if _, err := s.Claim(ctx, key); !errors.Is(err, errRefused) {
		return unexpected("a second claim", err, errRefused)
	}
	if err := s.Commit(ctx, key, token+1, other); !errors.Is(err, errRefused) {
		return unexpected("a commit with a wrong token", err, errRefused)
	}
	if err := s.Commit(ctx, key, token, result); err != nil {
		return fmt.Errorf("commit: %w", err)
	}
	if err := s.Commit(ctx, key, token, other); !errors.Is(err, errRefused) {
		return unexpected("a commit of a second result", err, errRefused)
	}
	if _, err := s.Claim(ctx, key); !errors.Is(err, errRefused) {
		return unexpected("a claim of a committed key", err, errRefused)
	}
	return Expect(ctx, s, key, result)
}

// checkSettings asks a server for each of the settings, and fails if one has another value.
func checkSettings(settings map[string]string, ask func(name string) (string, error)) error {
	for name, want := range settings {
		got, err := ask(name)
		if err != nil {
			return fmt.Errorf("ask for %s: %w", name, err)
		}
		if got != want {
			return fmt.Errorf("%s is %q, not %q", name, got, want)
		}
	}
	return nil
}

func unexpected(what string, got, want error) error {
	if got == nil {
		return fmt.Errorf("%s succeeded, and should have given %q", what, want.Error())
	}
	return fmt.Errorf("%s should have given %q: %w", what, want.Error(), got)
}

// Expect looks the key up, and fails unless it has this result.
func Expect(ctx context.Context, s Store, key string, result []byte) error {
	got, err := s.Lookup(ctx, key)
	if err != nil {
		return fmt.Errorf("look up %s: %w", key, err)
	}
	if !bytes.Equal(got, result) {
		return fmt.Errorf("look up %s: got %q, want %q", key, got, result)
	}
	return nil
}
