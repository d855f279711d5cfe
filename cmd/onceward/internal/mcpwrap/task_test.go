package mcpwrap

import (
	"strings"
	"testing"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/guard/mcpguard"
)

func TestAGuardedToolIsNotOfferedAsATask(t *testing.T) {
	t.Parallel()
	r := newRig(t, mcpguard.Config{})
	listing := r.listedAs(strings.ReplaceAll(tools, `"inputSchema"`, `"execution":{"taskSupport":"optional"},"inputSchema"`))
	if !strings.Contains(listing, `"look","execution":{"taskSupport":"optional"}`) || !strings.Contains(listing, `"pay","execution":{"taskSupport":"forbidden"}`) {
		t.Errorf("the client got %s", listing)
	}
	r.gets(with(`"task":{}`, call(1, "pay", "k")), "-32601", "nothing was run")
}

func TestATaskThatTheCallerMustAskForIsFollowedToItsEnd(t *testing.T) {
	t.Parallel()
	const failed = `"error":{"code":-32021,"message":"broke"}`
	for name, c := range map[string]struct {
		result, status, says string
		want                 api.State
	}{
		"it succeeds":     {result: paid, says: `"text":"paid"`, want: api.StateCommitted},
		"it fails":        {failed, `"result":{"status":"failed"}`, "may have acted", api.StateCommitted},
		"it is cancelled": {failed, `"result":{"status":"cancelled"}`, "in_doubt", api.StateInDoubt},
		"it is forgotten": {failed, failed, "in_doubt", api.StateInDoubt},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, mcpguard.Config{})
			r.listedAs(strings.Replace(tools, `"unknown"`, `"execution":{"taskSupport":"required"},"unknown"`, 1))
			r.client.say(call(1, "pay", "k"))
			r.server.answer(r.server.hear(`"task":{}`), `"result":{"task":{"taskId":"t","status":"working"}}`)
			if r.server.answer(r.server.hear("tasks/result", `"taskId":"t"`), c.result); c.status != "" {
				r.server.answer(r.server.hear("tasks/get"), c.status)
			}
			if r.client.hear(`"id":1`, c.says); r.state("k") != c.want {
				t.Errorf("the key is %s", r.state("k"))
			}
			r.gets(call(2, "pay", "k"), c.says)
		})
	}
}

func TestATaskThatTheServerInsistsOnIsFollowedToItsEnd(t *testing.T) {
	t.Parallel()
	const extension = `"extensions":{"io.modelcontextprotocol/tasks":{}}`
	for end, says := range map[string]string{
		`"status":"completed",` + paid:                           `"text":"paid"`,
		`"status":"failed","error":{"code":1,"message":"broke"}`: "broke",
	} {
		r := newRig(t, mcpguard.Config{})
		r.listed()
		r.client.say(with(`"_meta":{"io.modelcontextprotocol/clientCapabilities":{`+extension+`}}`, call(1, "pay", "k")))
		r.server.answer(r.server.hear(`"extensions":{}`), `"error":{"code":-32021,"data":{"requiredCapabilities":{`+extension+`}}}`)
		r.server.answer(r.server.hear(extension), `"result":{"resultType":"task","taskId":"t","status":"working"}`)
		r.server.answer(r.server.hear("tasks/get", extension), `"result":{"status":"working","pollIntervalMs":1}`)
		r.server.answer(r.server.hear("tasks/get"), `"result":{`+end+`}`)
		r.client.hear(`"id":1`, says)
		r.gets(call(2, "pay", "k"), says, "This is a replay")
	}
}
