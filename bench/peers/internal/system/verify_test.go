package system

import (
	"context"
	"strings"
	"testing"
)

// flaw is a way for a store to be wrong, named by the check that must catch it.
type flaw string

const (
	flawless     flaw = ""
	grantsTwice  flaw = "a second claim"
	ignoresToken flaw = "a commit with a wrong token"
	overwrites   flaw = "a commit of a second result"
	forgets      flaw = "a claim of a committed key"
	garbles      flaw = "look up"
)

// flawedStore has one key.
type flawedStore struct {
	Store
	flaw    flaw
	claimed bool
	result  []byte
}

func (s *flawedStore) Claim(context.Context, string) (Token, error) {
	if s.claimed && s.flaw != grantsTwice && (s.flaw != forgets || s.result == nil) {
		return 0, errRefused
	}
	s.claimed = true
	return 1, nil
}

func (s *flawedStore) Commit(_ context.Context, _ string, token Token, result []byte) error {
	if token != 1 && s.flaw != ignoresToken || s.result != nil && s.flaw != overwrites {
		return errRefused
	}
	s.result = result
	return nil
}

func (s *flawedStore) Lookup(context.Context, string) ([]byte, error) {
	switch {
	case s.result == nil:
		return nil, errAbsent
	case s.flaw == garbles:
		return s.result[1:], nil
	}
	return s.result, nil
}

func TestVerifyCatchesEachFlaw(t *testing.T) {
	if err := verify(t.Context(), &flawedStore{flaw: flawless}); err != nil {
		t.Errorf("a sound store: %v", err)
	}
	for _, flaw := range []flaw{grantsTwice, ignoresToken, overwrites, forgets, garbles} {
		if err := verify(t.Context(), &flawedStore{flaw: flaw}); err == nil || !strings.HasPrefix(err.Error(), string(flaw)) {
			t.Errorf("got %v, want an error about %s", err, flaw)
		}
	}
}
