package sdktest

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/onceward/onceward/internal/testing/testkit"
)

// Scripts stand in for the guide's billing server, and for npx, which would download the filesystem server.
func TestTheToolsGuideWorksWordForWord(t *testing.T) {
	t.Parallel()
	home := t.TempDir()
	files, move := folder(t)
	here, _ := os.Getwd()
	page, err := os.ReadFile(guides + "tools.md")
	var config struct {
		MCPServers struct{ Files struct{ Args []string } }
	}
	if err := errors.Join(err,
		json.Unmarshal(regexp.MustCompile("(?s)```json(.*?)```").FindSubmatch(page)[1], &config),
		os.Symlink(binary(t), filepath.Join(home, "onceward")),
		os.WriteFile(filepath.Join(home, "billing-server"), []byte(`#!/bin/sh
exec node "$SDKTEST/mcp_server.js"`), 0o700),
		os.WriteFile(filepath.Join(home, "npx"), []byte(`#!/bin/sh
exec node "$SDKTEST/node_modules/$2/dist/index.js" "$FILES"`), 0o700),
	); err != nil {
		t.Fatal(err)
	}
	env := []string{"env", "SDKTEST=" + here, "FILES=" + files, "ONCEWARD_TIMEOUT=1m", "PATH=" + home + ":" + os.Getenv("PATH"), "HOME=" + home}

	mover := startAgent(t, slices.Concat(env, []string{"onceward"}, config.MCPServers.Files.Args)...)
	mover.want("move_file", move("k"), false, "Successfully moved")
	mover.want("move_file", move("k"), false, "Successfully moved", "This is a replay")

	command := strings.Join(testkit.ShellBlocks(t, guides+"tools.md"), "")
	payer := startAgent(t, append(env, "sh", "-c", "cd && exec "+command)...)
	payer.want("pay_invoice", arguments{"invoice_id": 7, "memo": "rent", "idempotency_key": "a"}, false, "payment 1")
	payer.want("pay_invoice", arguments{"invoice_id": 7, "memo": "the rent", "idempotency_key": "b"}, true, "not run")
	payer.want("pay_invoice", arguments{"invoice_id": 8, "memo": "rent", "idempotency_key": "c"}, false, "payment 2")
}
