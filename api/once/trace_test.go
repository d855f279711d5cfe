package once_test

import (
	"context"
	"errors"
	"log/slog"
	"testing"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/api/once"
	"github.com/onceward/onceward/internal/base/relay"
	"github.com/onceward/onceward/internal/base/tracing"
	"github.com/onceward/onceward/internal/testing/spans"
)

var errSecret = errors.New(spans.Secret)

func secretOp(key string) once.Op {
	return once.Op{Key: spans.Secret + key, Step: spans.Secret + key, Note: spans.Secret, Fingerprint: spans.Secret}
}

// calling returns a function that calls Do, with work that ends in err.
func calling(store *api.Store, op once.Op, err error, options ...once.Option[string]) func(context.Context) {
	return func(ctx context.Context) {
		_, _ = once.Do(ctx, store, op, func(context.Context) (string, error) { return spans.Secret, err }, options...)
	}
}

func findingSecret(err error) func(context.Context, api.Record) (string, error) {
	return func(context.Context, api.Record) (string, error) { return spans.Secret, err }
}

func TestATraceShowsEachOutcomeAndLinksToTheGrant(t *testing.T) {
	inWorld(t, func(w *world) {
		r, store := spans.NewRecorder(w.T), w.link(func(api.Op) bool { return false }) // Two stores in a row make one span.
		r.Want("do:run(claim:claimed effect commit:ok)", calling(store, secretOp("done"), nil))
		r.Want("do:replay>do:run(claim:replay>do:run)", calling(store, secretOp("done"), nil))
		r.Want("do:refusal!mismatch>do:run(claim:mismatch>do:run)", calling(store, once.Op{Key: secretOp("done").Key}, nil))

		r.Want("do:run!failed(claim:claimed effect commit:ok)", calling(store, secretOp("final"), once.Final(errSecret)))
		r.Want("do:replay!failed>do:run!failed(claim:replay>do:run!failed)", calling(store, secretOp("final"), nil))

		retried := secretOp("retried")
		retried.Retries = 1
		r.Want("do:run!not_run(claim:claimed effect release:ok claim:claimed effect release:ok)", calling(store, retried, once.Transient(errSecret)))

		r.Want("do:refusal!invalid", calling(store, once.Op{Retries: -1}, nil))
		r.Want("do:refusal!unavailable(claim!unavailable)", calling(w.link(is[api.Claim]), secretOp("down"), nil))
		brief := secretOp("unrecorded")
		brief.Lease = time.Millisecond
		r.Want("do:doubt!unrecorded(claim:claimed effect commit!unavailable commit!unavailable)", calling(w.link(is[api.Commit]), brief, nil))

		r.Want("do:doubt!in_doubt(claim:claimed effect abandon:ok)", func(ctx context.Context) {
			defer func() { _ = recover() }()
			_, _ = once.Do(ctx, store, secretOp("panic"), func(context.Context) (string, error) { panic(spans.Secret) })
		})
	})
}

func TestReconcilersLinkToTheRunInDoubtAndLeaveItsTrace(t *testing.T) {
	inWorld(t, func(w *world) {
		const doubt = ">do:doubt!in_doubt"
		r := spans.NewRecorder(w.T)
		for _, key := range []string{"retried", "left"} {
			r.Want("do:doubt!in_doubt(claim:claimed effect abandon:ok)", calling(w.store, secretOp(key), errSecret))
		}
		op := secretOp("retried")
		r.Want("do:refusal!in_doubt"+doubt+"(claim:in_doubt"+doubt+" claim:claimed reconcile abandon:ok)", calling(w.store, op, nil, once.Reconcile(findingSecret(errSecret))))
		r.Want("do:replay"+doubt+"(claim:in_doubt"+doubt+" claim:claimed reconcile commit:ok)", calling(w.store, op, nil, once.Reconcile(findingSecret(nil))))

		worker, err := once.NewWorker(w.store, once.WorkerOptions{Namespace: api.DefaultNamespace, Logger: slog.New(slog.DiscardHandler)}, findingSecret(nil))
		if err != nil {
			w.Fatal(err)
		}
		r.Want("worker:done"+doubt+"(lookup:ok reconcile claim:claimed reconcile commit:ok)", func(ctx context.Context) { worker.Key(ctx, secretOp("left").Key) })
	})
}

func TestEachMessageOfABatchHasASpanThatIsCurrentInItsEffect(t *testing.T) {
	inWorld(t, func(w *world) {
		const one = "do:run(claim:claimed effect(lookup:ok) commit:ok)"
		spans.NewRecorder(w.T).Want(one+" "+one, func(ctx context.Context) {
			for _, got := range once.DoEach(ctx, w.store, []string{"a", "b"}, 1, secretOp, func(ctx context.Context, key string) (string, error) {
				_, err := w.store.Lookup(ctx, api.Lookup{Key: key})
				return "", err
			}) {
				if got.Err != nil {
					w.Error(got.Err)
				}
			}
		})
	})
}

func TestABareCallCarriesItsCallersSpanUnlessAServerRelaysIt(t *testing.T) {
	inWorld(t, func(w *world) {
		const given = "00-5e0c1a7d93b24f68a1c07be2d4f39a86-7c41e9b05a2d83f6-01"
		claim := func(ctx context.Context, op api.Op, want string) {
			w.Helper()
			if got, err := w.store.Do(ctx, op); err != nil || got.Record.Traceparent != want {
				w.Errorf("%+v: the record has %q, want %q; %v", op, got.Record.Traceparent, want, err)
			}
		}
		r := spans.NewRecorder(w.T)
		r.Want("claim:claimed mark:claimed claim:claimed batch list", func(ctx context.Context) {
			caller := trace.SpanContextFromContext(ctx)
			own := "00-" + caller.TraceID().String() + "-" + caller.SpanID().String() + "-" + caller.TraceFlags().String()
			claim(ctx, api.Claim{Key: "claimed"}, own)
			claim(ctx, api.Mark{Key: "marked"}, own)
			claim(ctx, api.Claim{Key: "given", Traceparent: given}, given)
			claim(relay.WithRelayed(ctx, w.store), api.Claim{Key: "relayed"}, "")
			results, err := w.store.Batch(ctx, api.Claim{Key: "a"}, api.Claim{Namespace: "other", Key: "a"})
			if err != nil || results[1].Record.Traceparent != own {
				w.Errorf("a batch got %+v, %v", results, err)
			}
			_, _ = w.store.List(ctx, api.List{})
		})
		for _, s := range r.Ended() {
			var namespace string
			for _, a := range s.Attributes() {
				if a.Key == "onceward.namespace" {
					namespace = a.Value.AsString()
				}
			}
			if s.Name() != "test" && (s.SpanKind() != trace.SpanKindClient || s.InstrumentationScope().Name != "onceward" || (namespace == "default") == (s.Name() == "onceward.batch")) {
				w.Errorf("%s is a %s span of %s, in the namespace %q", s.Name(), s.SpanKind(), s.InstrumentationScope().Name, namespace)
			}
		}

		// A program with no provider still passes on the trace that it was called in, if that is sampled.
		claim(tracing.Carrier{Parent: given}.Join(w.Context()), api.Claim{Key: "sampled"}, given)
		claim(tracing.Carrier{Parent: given[:53] + "00"}.Join(w.Context()), api.Claim{Key: "unsampled"}, "")
	})
}
