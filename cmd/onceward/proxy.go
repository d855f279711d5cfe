package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/api/once"
	"github.com/onceward/onceward/api/oncehttp"
	"github.com/onceward/onceward/cmd/onceward/internal/otlp"
	"github.com/onceward/onceward/cmd/onceward/internal/proxy"
	"github.com/onceward/onceward/cmd/onceward/internal/serving"
	"github.com/onceward/onceward/internal/base/descriptors"
	"github.com/onceward/onceward/internal/guard/refusal"
	"github.com/onceward/onceward/internal/proto/httpapi"
)

const defaultProxyAddress = "127.0.0.1:7480"

type proxyCommand struct {
	storeFlags
	config     proxy.Config
	port       portFlags
	upstream   string
	scope      scopeFlags
	stepRoutes []string
	stepHeader string
	policy     []string
	dialect    string
	noteFrom   []string
	reconcile  reconcileFlags
	metrics    guardMetrics
	log        logFlags
}

func newProxy() *cobra.Command {
	var p proxyCommand
	cmd := &cobra.Command{
		Use:   "proxy --upstream URL --namespace NAME (--scope-header NAME... | --single-tenant | --webhook)",
		Short: "Put idempotency keys in front of an HTTP service",
		Long: `Put idempotency keys in front of an HTTP service.

A POST or PATCH must have an Idempotency-Key header. The request is sent upstream once for each key,
and a retry gets the stored response. A PUT or DELETE is guarded too if it has a key. Other requests
pass through. If the store cannot be reached, no guarded request is sent.

--scope-header keeps callers apart. Name a header that identifies the caller's account, and that a
gateway in front of the proxy verifies. You can name a credential such as Authorization instead,
but a retry with a refreshed credential is then refused, because it looks like another caller's.

The status of a response decides what a retry gets. --policy changes these defaults:
  done      below 400: the response is stored and replayed
  not_run   401, 425, or a 4xx whose headers ask for a retry, such as Retry-After: the retry is sent
  in_doubt  408, 499, 5xx or no response, and on a step also any other 403, 409 or 429:
            the service may have acted, so retries are refused until the key is settled
  final     any other 4xx: the response is stored and replayed

With --reconcile-url, keys in doubt settle themselves; see onceward reconcile --help.

--webhook is for a sender that picks the id, and redelivers on anything but a 2xx. Bodies are not
compared, and each path has ids of its own. A 2xx is stored for 35 days. Any other answer frees the id,
except that 408, 499, 502, 504 or no response leaves it in doubt.

SIGTERM or Ctrl-C finishes the requests in flight. A second signal leaves them in doubt.`,
		Example: `  onceward proxy --upstream http://127.0.0.1:8080 --namespace payments --scope-header X-Account-Id --data proxy-data
  onceward proxy --upstream http://127.0.0.1:8080 --single-tenant --addr 10.0.0.1,10.0.0.2,10.0.0.3 \
    --namespace payments --step-route 'POST /orders/{id}/pay' --policy 503=not_run
  onceward proxy --upstream http://127.0.0.1:8080 --namespace stripe --webhook --key-json /id`,
		Args: cobra.NoArgs,
		RunE: p.run,
	}
	flags, guard := cmd.Flags(), &p.config.Guard
	p.port.register(flags, defaultProxyAddress, "serve on `HOST:PORT`")
	flags.StringVar(&p.upstream, "upstream", "", "the service's `URL`")
	flags.BoolVar(&p.config.RewriteHost, "rewrite-host", false, "set the Host header to that of --upstream, instead of passing on the caller's")
	flags.BoolVar(&p.config.TrustForwarded, "trust-forwarded", false, "pass on Forwarded and X-Forwarded-*, because a gateway in front sets them")
	p.scope.register(flags)
	p.registerStore(cmd, api.DefaultTimeout, storeTimeoutUsage)
	flags.StringVar(&guard.Namespace, "namespace", "", "keep the records in `NAMESPACE`, which names this service; required")
	flags.StringArrayVar(&guard.Methods, "methods", []string{"POST,PATCH"}, "require a key or a step for these `METHODS`")
	flags.StringVar(&guard.KeyHeader, "key-header", oncehttp.KeyHeader, "take the key from the header `NAME`, which with --webhook is Webhook-Id unless given")
	flags.StringVar(&guard.KeyJSON, "key-json", "", "take the key from the JSON body, at a `POINTER` such as /id; only --methods are then guarded")
	flags.BoolVar(&guard.Webhook, "webhook", false, "guard a webhook's deliveries")
	flags.BoolVar(&guard.KeyOptional, "key-optional", false, "let a request with no key through, unguarded")
	flags.StringArrayVar(&p.stepRoutes, "step-route", nil, "make each path that matches `ROUTE` a step, which runs once whatever the key")
	flags.StringVar(&p.stepHeader, "step-header", "", "take any other request's step from the header `NAME`")
	flags.StringArrayVar(&p.policy, "policy", nil, "change what statuses mean, as `STATUS=VERDICT,...`: 503=not_run, 4xx=in_doubt")
	flags.StringArrayVar(&p.noteFrom, "note-from", nil, "copy these `PARTS` of a request to its record's note: headers, or JSON pointers such as /order_id")
	p.reconcile.register(flags, &guard.Settle)
	flags.StringVar(&p.dialect, "dialect", string(oncehttp.IETF), "phrase refusals in the dialect `NAME`: ietf or stripe")
	timeoutVar(flags, &guard.TTL, "ttl", api.DefaultTTL, "keep a response for this long, which with --webhook is 35d unless given")
	waitVar(flags, &guard.Wait, "let a duplicate wait for the original for this long")
	timeoutVar(flags, &guard.Lease, "lease", api.DefaultLease, "if the proxy dies, its requests are in doubt after this long")
	timeoutVar(flags, &guard.Timeout, "upstream-timeout", oncehttp.DefaultTimeout, "give up on the service after this long, and leave the key in doubt")
	flags.Int64Var(&guard.MaxRequestBytes, "max-request-bytes", oncehttp.DefaultMaxRequestBytes, "refuse a guarded request's body over `N` bytes")
	flags.IntVar(&p.config.MaxInFlight, "max-in-flight", proxy.DefaultMaxInFlight, "refuse requests while `N` are being served")
	p.metrics.register(flags)
	p.log.register(cmd, slog.LevelInfo)
	completeWith(cmd, "dialect", string(oncehttp.IETF), string(oncehttp.Stripe))
	return cmd
}

func (p *proxyCommand) run(cmd *cobra.Command, _ []string) error {
	log, guard := p.log.logger(cmd), &p.config.Guard
	guard.Logger, p.logger = log, log
	if err := cmp.Or(notEmpty(cmd.Flags(), "namespace", "key-header", "key-json", "step-header", "dialect"), p.configure(cmd)); err != nil {
		return err
	}
	listener, _, err := p.port.listen(log)
	if err != nil {
		return err
	}
	defer listener.Close()
	ctx, stop := context.WithCancelCause(cmd.Context())
	defer stop(nil)
	p.onFailure = stop
	startCounting(&p.metrics, guard.Namespace, slices.Collect(refusal.Codes()))
	guard.Observe, p.config.Reconcile = p.metrics.observe, p.metrics.reconcilerAt(p.config.ReconcileURL)
	stopMetrics, err := p.metrics.serve(ctx, p.port, log)
	if err != nil {
		return err
	}
	defer stopMetrics()
	defer otlp.Start(log)()

	store, err := p.open(cmd, true)
	if err != nil {
		return err
	}
	return failed(errors.Join(p.serve(ctx, cmd, store, listener), store.Close()))
}

func (p *proxyCommand) serve(ctx context.Context, cmd *cobra.Command, store *api.Store, listener net.Listener) error {
	c, log := &p.config, p.logger
	if p.data != "" {
		c.MaxInFlight = min(c.MaxInFlight, descriptors.Proxied())
	}
	handler, err := proxy.New(store, *c)
	if err != nil {
		return err
	}
	if c.Reconcile != nil {
		worker, err := once.NewWorker(store, once.WorkerOptions{Namespace: c.Guard.Namespace, Settle: c.Guard.Settle, Logger: log}, c.Reconcile)
		if err != nil {
			return err
		}
		defer inBackground(ctx, worker)()
	}
	fmt.Fprintf(cmd.OutOrStdout(), "onceward is listening on %s, in front of %s\n", listener.Addr(), c.Upstream)
	go func() {
		if err := store.Admin().Ready(ctx); err != nil && ctx.Err() == nil {
			log.Warn("the store does not answer, so guarded requests get a 503; start it, or give --addr or --data", "error", err)
		}
	}()
	srv := &http.Server{Handler: handler, ReadTimeout: c.Longest(), MaxHeaderBytes: 64 << 10}
	return serving.Foreground(ctx, srv, listener, c.Longest(), log)
}

// configure checks the flags and fills in p.config.
func (p *proxyCommand) configure(cmd *cobra.Command) (err error) {
	c, guard := &p.config, &p.config.Guard
	guard.Methods = splitList([]string{strings.ToUpper(strings.Join(guard.Methods, ","))})
	guard.Dialect = oncehttp.Dialect(strings.ToLower(strings.TrimSpace(p.dialect)))
	// These two defaults depend on other settings, so the guard fills them in.
	if !cmd.Flags().Changed("key-header") {
		guard.KeyHeader = ""
	}
	if !cmd.Flags().Changed("ttl") {
		guard.TTL = 0
	}
	switch {
	case p.upstream == "":
		return errors.New("--upstream: required; it is the URL of the service")
	case len(guard.Methods) == 0:
		return errors.New("--methods: must not be empty")
	case guard.MaxRequestBytes <= 0 || c.MaxInFlight <= 0:
		return errors.New("--max-request-bytes and --max-in-flight: must be positive")
	}
	if c.Upstream, err = proxy.ParseUpstream(p.upstream); err != nil {
		return fmt.Errorf("--upstream: %w", err)
	}
	usual := oncehttp.DefaultPolicy
	if guard.Webhook {
		usual = oncehttp.WebhookPolicy
	}
	if guard.Policy, err = proxy.ParsePolicy(p.policy, usual); err != nil {
		return fmt.Errorf("--policy: %w", err)
	}
	if len(p.noteFrom) > 0 {
		if guard.Note, err = proxy.ParseNote(splitList(p.noteFrom)); err != nil {
			return fmt.Errorf("--note-from: %w", err)
		}
	}
	if c.ReconcileURL, err = p.reconcile.url(cmd.Flags()); err != nil {
		return err
	}
	p.scope.singleTenant = p.scope.singleTenant || guard.Webhook && len(p.scope.headers) == 0
	if guard.Scope, c.ScopeHeaders, err = p.scope.scope(); err != nil {
		return err
	}
	if guard.Namespace == "" {
		return errors.New("--namespace: required, so that no two services share their responses; name this service, or give --namespace http to keep the records of a proxy that had none")
	}
	if err := guard.Check(); err != nil {
		return err
	}
	return p.configureSteps()
}

func (p *proxyCommand) configureSteps() error {
	header := strings.TrimSpace(p.stepHeader)
	switch {
	case header == "" && len(p.stepRoutes) == 0:
		return nil
	case header != "" && !httpapi.IsHeaderName(header):
		return fmt.Errorf("--step-header: %.40q is not the name of a header", header)
	}
	steps, err := proxy.ParseSteps(p.stepRoutes, p.config.Guard.Methods, header)
	if err != nil {
		return fmt.Errorf("--step-route: %w", err)
	}
	p.config.Guard.Step, p.config.StepHeader = steps.Of, header
	return nil
}
