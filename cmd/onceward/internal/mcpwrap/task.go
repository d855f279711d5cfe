package mcpwrap

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/onceward/onceward/internal/base/backoff"
	"github.com/onceward/onceward/internal/base/jsonobject"
	"github.com/onceward/onceward/internal/guard/mcpguard"
)

// A task's handle says only that the work has started, and the guard must record how it ends. The
// client of a guarded tool is therefore never given a handle. The wrapper asks the server for a
// plain answer. If the server insists on a task, the wrapper follows the task to its end on the
// client's behalf.

const (
	metaCapabilities = "io.modelcontextprotocol/clientCapabilities"
	metaRelatedTask  = "io.modelcontextprotocol/related-task"
	tasksExtension   = "io.modelcontextprotocol/tasks"

	// The pause between two polls of a task is the server's choice, within these bounds.
	minTaskPause = 50 * time.Millisecond
	maxTaskPause = 5 * time.Second
)

// taskAttempts returns the forms of a call's params to try, in order. The second is sent only if
// the server rejects the first because it requires tasks.
func taskAttempts(tool mcpguard.Tool, params jsonobject.Object) []jsonobject.Object {
	meta := params.Object("_meta")
	capabilities := meta.Object(metaCapabilities)
	switch extensions := capabilities.Object("extensions"); {
	case extensions.Has(tasksExtension):
		plain := capabilities.With("extensions", extensions.Without(tasksExtension))
		return []jsonobject.Object{params.With("_meta", meta.With(metaCapabilities, plain)), params}
	case tool.NeedsTask() && capabilities == nil: // In the revision 2025-11-25 the caller asks for the task.
		return []jsonobject.Object{params.With("task", jsonobject.Object{})}
	}
	return []jsonobject.Object{params}
}

// demandsTasks reports whether message is an error that says that the client must support tasks.
func demandsTasks(message jsonobject.Object) bool {
	required := message.Object("error").Object("data").Object("requiredCapabilities")
	return errorCode(message) == mcpguard.CodeMissingCapability && required.Object("extensions").Has(tasksExtension)
}

// followTask returns the response that the call would have had without its task. It
// returns an error if that cannot be learned, as when the task was cancelled or lost.
func (f *forwarding) followTask(ctx context.Context, id string, handle jsonobject.Object) (jsonobject.Object, error) {
	params := paramsWithMeta(f.request).With("taskId", id)
	var outcome jsonobject.Object
	if handle.Has("task") { // The revision 2025-11-25 has a request that waits for the end.
		var err error
		outcome, err = f.ask(ctx, newRequest("tasks/result", params))
		if err != nil {
			return nil, err
		}
		if result := outcome.Object("result"); result != nil {
			return outcome.With("result", result.With("_meta", result.Object("_meta").Without(metaRelatedTask))), nil
		}
		// The error may be the task's own, or only a failure of this request. It is the task's if
		// tasks/get says that the task has failed.
	}
	for {
		response, err := f.ask(ctx, newRequest("tasks/get", params))
		if err != nil {
			return nil, err
		}
		task := response.Object("result")
		switch status := task.Text("status"); {
		case status == "completed" && task.Has("result"):
			return response.With("result", task.Get("result")), nil
		case status == "failed" && task.Has("error"):
			return envelope().With("error", task.Get("error")), nil
		case status == "failed" && outcome != nil:
			return outcome, nil
		case status != "working" && status != "input_required" || outcome != nil:
			return nil, fmt.Errorf("the tool's task gave no result, and its status is %.40q", status)
		}
		pause := min(max(durationOf(task.Get("pollIntervalMs")), minTaskPause), maxTaskPause)
		if !backoff.Sleep(ctx, pause) {
			return nil, errors.New("the tool's task had not ended")
		}
	}
}

// durationOf converts a JSON number of milliseconds. Any other value gives zero.
func durationOf(milliseconds jsontext.Value) time.Duration {
	const most = float64(1000 * time.Hour / time.Millisecond)
	n, _ := strconv.ParseFloat(string(milliseconds), 64)
	return time.Duration(min(max(n, 0), most) * float64(time.Millisecond))
}
