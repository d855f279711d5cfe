package oncetest_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/api/once"
	"github.com/onceward/onceward/engine/oncetest"
)

// This file is the example of docs/guides/testing.md.

func paymentOp(order string) once.Op {
	return once.Op{Namespace: "payments", Key: order + "/pay"}
}

func pay(ctx context.Context, store *api.Store, bank *Bank, order string) error {
	_, err := once.Do(ctx, store, paymentOp(order), bank.Charge, once.Reconcile(bank.Find))
	return err
}

// Bank is a fake that charges as often as it is asked to.
type Bank struct {
	charges []string // the downstream key of each
	after   func()   // if set, it runs after a charge
}

func (b *Bank) Charge(ctx context.Context) (string, error) {
	grant, _ := once.GrantFrom(ctx)
	b.charges = append(b.charges, grant.DownstreamKey())
	if b.after != nil {
		b.after()
	}
	return "paid", nil
}

func (b *Bank) Find(ctx context.Context, _ api.Record) (string, error) {
	grant, _ := once.GrantFrom(ctx)
	if slices.Contains(b.charges, grant.DownstreamKey()) {
		return "paid", nil
	}
	return "", once.DidNotRun(errors.New("no such charge"))
}

// wantPay pays order 7, and checks the outcome and the number of charges so far.
func wantPay(t *testing.T, store *oncetest.Store, bank *Bank, code once.Code, charges int) {
	t.Helper()
	err := pay(t.Context(), store.Store, bank, "order-7")
	if once.CodeOf(err) != code || len(bank.charges) != charges {
		t.Fatalf("got %v and %d charges, want %q and %d", err, len(bank.charges), code, charges)
	}
}

func TestCrashAfterTheCharge(t *testing.T) {
	store, bank := oncetest.Open(t), new(Bank)
	grant := store.PutInDoubt(paymentOp("order-7"))
	bank.charges = []string{grant.DownstreamKey()}
	wantPay(t, store, bank, "", 1) // The reconciler finds the charge.
}

func TestCrashBeforeTheCharge(t *testing.T) {
	store, bank := oncetest.Open(t), new(Bank)
	store.PutInDoubt(paymentOp("order-7"))
	wantPay(t, store, bank, once.InDoubt, 0) // The first request may still be on its way.
	store.Advance(once.DefaultSettle)
	wantPay(t, store, bank, "", 1)
}

func TestRetryAfterTheTTL(t *testing.T) {
	store, bank := oncetest.Open(t), new(Bank)
	wantPay(t, store, bank, "", 1)
	store.Advance(23 * time.Hour)
	wantPay(t, store, bank, "", 1)
	store.Advance(time.Hour)
	wantPay(t, store, bank, "", 2) // The store has forgotten the payment.
}

func TestLostReplies(t *testing.T) {
	store, bank := oncetest.Open(t), new(Bank)
	store.LoseNextReply(api.Claim{})
	wantPay(t, store, bank, once.Unavailable, 0) // The claim is withdrawn, so a retry may run.
	store.LoseNextReply(api.Commit{})
	wantPay(t, store, bank, "", 1) // Do sends the commit again.
}

func TestOutageDuringTheCharge(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, bank := oncetest.Open(t), new(Bank)
		var reconnect func()
		bank.after = func() { reconnect = store.Disconnect() }
		wantPay(t, store, bank, once.Unrecorded, 1)
		wantPay(t, store, bank, once.Unavailable, 1)
		reconnect()
		wantPay(t, store, bank, "", 1)
	})
}

func TestChargeSendsTheDownstreamKey(t *testing.T) {
	bank, grant := new(Bank), once.Grant{Namespace: "payments", Key: "order-7/pay", Token: 1}
	_, err := bank.Charge(oncetest.WithGrant(t.Context(), grant))
	if err != nil || bank.charges[0] != grant.DownstreamKey() {
		t.Fatalf("got %v and the charges %q", err, bank.charges)
	}
}
