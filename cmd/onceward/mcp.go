package main

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/spf13/cobra"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/cmd/onceward/internal/mcpwrap"
	"github.com/onceward/onceward/cmd/onceward/internal/otlp"
	"github.com/onceward/onceward/internal/guard/mcpguard"
)

type mcpCommand struct {
	storeFlags
	config    mcpguard.Config
	steps     []string
	remote    mcpRemoteFlags
	reconcile reconcileFlags
	metrics   guardMetrics
	log       logFlags
}

func newMCP() *cobra.Command {
	var m mcpCommand
	cmd := &cobra.Command{
		Use:   "mcp (-- SERVER_COMMAND... | --upstream URL [--listen HOST:PORT])",
		Short: "Make an MCP server's tools safe for a model to retry",
		Long: `Make an MCP server's tools safe for a model to retry.

It runs the server, unchanged, and stands between it and the client on standard input and output.
Each tool that is not marked read-only gains the argument idempotency_key, and runs once for each
key. The same call under a fresh key does not run again until the client has had the first answer.
The added tool onceward_status tells whether a key ran. All other traffic passes through.

With --upstream, the server is one that speaks streamable HTTP. Add --listen to serve HTTP too, at
the same path, with --scope-header or --single-tenant to say how callers are told apart. HTTP
cannot show that an answer arrived, so there the first repeat under a fresh key always gets a replay.

A tool's error may have come after its effect. So it is replayed under its key, and corrected
arguments need a new key; on a tool with a step, it leaves the step in doubt. --clean-errors
names the tools whose errors mean that nothing happened. With --reconcile-url, keys in doubt settle
themselves; see onceward reconcile --help.`,
		Example: `  onceward mcp --data ~/.onceward --namespace files -- npx -y @modelcontextprotocol/server-filesystem /srv/files
  onceward mcp --data ~/.onceward --namespace shop --step pay=order_id -- ./shop-server
  onceward mcp --data ~/.onceward --namespace shop --upstream https://shop.example.com/mcp --upstream-header-file shop.headers
  onceward mcp --namespace shop --upstream http://127.0.0.1:8000/mcp --listen 127.0.0.1:7490 --scope-header X-Account-Id`,
		RunE: m.run,
	}
	flags, c := cmd.Flags(), &m.config
	flags.SetInterspersed(false)
	m.registerStore(cmd, api.DefaultTimeout, storeTimeoutUsage)
	flags.StringVar(&c.Namespace, "namespace", "", "keep the records in `NAMESPACE`, which is required and is this server's alone")
	flags.StringArrayVar(&m.steps, "step", nil, "run a tool once for each value of some arguments, whatever the key, as `TOOL=ARG,...`")
	flags.StringArrayVar(&c.ReadOnly, "read-only", nil, "leave these `TOOLS` unguarded, though they are not marked read-only")
	flags.StringArrayVar(&c.CleanErrors, "clean-errors", nil, "take an error of these `TOOLS` to mean that nothing happened")
	timeoutVar(flags, &c.TTL, "ttl", api.DefaultTTL, "keep a result for this long")
	waitVar(flags, &c.Wait, "let a duplicate wait for the original for this long")
	timeoutVar(flags, &c.Lease, "lease", api.DefaultLease, "if this process dies, its calls are in doubt after this long")
	timeoutVar(flags, &c.Timeout, "tool-timeout", mcpguard.DefaultTimeout, "after this long, leave the key in doubt until the tool answers")
	flags.IntVar(&c.MaxArgumentBytes, "max-argument-bytes", mcpguard.DefaultMaxArgumentBytes, "refuse a guarded call's arguments over `N` bytes")
	m.reconcile.register(flags, &c.Settle)
	m.remote.register(flags)
	m.metrics.register(flags)
	m.log.register(cmd, slog.LevelInfo)
	return cmd
}

func (m *mcpCommand) run(cmd *cobra.Command, args []string) (err error) {
	c := &m.config
	c.Logger = m.log.logger(cmd)
	m.logger = c.Logger
	c.ReadOnly, c.CleanErrors = splitList(c.ReadOnly), splitList(c.CleanErrors)
	if err := m.remote.checkMode(cmd.Flags(), args); err != nil {
		return err
	}
	if c.Steps, err = parseToolSteps(m.steps); err != nil {
		return err
	}
	if err := cmp.Or(notEmpty(cmd.Flags(), "namespace"), c.Check()); errors.Is(err, mcpguard.ErrNoNamespace) {
		return fmt.Errorf("--namespace: %w. If it has run without one before, give --namespace mcp to keep its records", err)
	} else if err != nil {
		return err
	}
	// A client starts its servers wherever it likes, and each place would get a store.
	if cmd.Flags().Changed("data") && m.data != "" && !filepath.IsAbs(m.data) && !cmd.Flags().Changed("listen") {
		return errors.New("--data: must be an absolute path, or start with ~/, since clients choose the working directory")
	}
	reconcileURL, err := m.reconcile.url(cmd.Flags())
	if err != nil {
		return err
	}
	startCounting(&m.metrics, c.Namespace, mcpguard.RefusalCodes)
	c.Observe, c.Reconcile = m.metrics.observe, m.metrics.reconcilerAt(reconcileURL)
	stopMetrics, err := m.metrics.serve(cmd.Context(), m.remote.port, c.Logger)
	if err != nil {
		return err
	}
	defer stopMetrics()
	surviveBrokenPipes()
	defer otlp.Start(c.Logger)()
	if len(args) == 0 {
		return m.runRemote(cmd)
	}
	return m.withGuard(cmd, func(guard *mcpguard.Guard) error {
		server := exec.Command(args[0], args[1:]...)
		server.Stderr = os.Stderr
		server.Env = m.credentials.childEnvironment()
		err := mcpwrap.Run(cmd.Context(), guard, server, cmd.InOrStdin(), cmd.OutOrStdout())
		if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() > 0 {
			return exitStatus(exit.ExitCode())
		}
		return failed(err)
	})
}

// withGuard opens the store, and calls serve with the guard.
func (m *mcpCommand) withGuard(cmd *cobra.Command, serve func(*mcpguard.Guard) error) error {
	return m.use(cmd, true, func(store *api.Store) error {
		guard, err := mcpguard.New(store, m.config)
		if err != nil {
			return err
		}
		defer inBackground(cmd.Context(), guard.Worker())()
		return serve(guard)
	})
}

// parseToolSteps reads "pay=order,line", and several of those in one value too.
func parseToolSteps(values []string) (map[string][]string, error) {
	steps := map[string][]string{}
	for _, value := range values {
		tool, items := "", splitList([]string{aroundEquals.ReplaceAllString(value, "=")})
		for _, item := range items {
			argument := item
			if name, first, starts := strings.Cut(item, "="); starts {
				tool, argument = name, first
				if steps[tool] != nil {
					return nil, fmt.Errorf("--step: %q is there twice; name all its arguments at once, as %s=A,B", tool, tool)
				}
			}
			if tool == "" || argument == "" {
				items = nil
				break
			}
			steps[tool] = append(steps[tool], argument)
		}
		if len(items) == 0 {
			return nil, fmt.Errorf("--step: %.100q must be TOOL=ARGUMENT, such as pay=order_id", value)
		}
	}
	return steps, nil
}

var aroundEquals = regexp.MustCompile(`\s*=\s*`)
