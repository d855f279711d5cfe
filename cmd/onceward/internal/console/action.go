package console

// action is a change that an operator can make, with what a retry will do after it.
type action struct {
	Button, Retry string
	rawRetry      string // It replaces Retry if the result is stored as it is.
	Settles       bool
	Risky         bool // It lets an effect run again, or erases something.
	Result        bool // It takes a result.
	Reason        bool // It needs a reason.
}

const stepIsFreed = ", and will not run. The step is freed, so a call under a new key will run the effect."

var actions = map[string]action{
	"ran": {Button: "Settle as ran", Settles: true, Result: true, Reason: true,
		Retry:    "A retry will not run the effect. It will get your result, or “done, result not kept” if there is none.",
		rawRetry: "A retry will not run the effect. It will get exactly the bytes that you give."},
	"failed": {Button: "Settle as failed", Settles: true, Result: true, Reason: true, Risky: true,
		Retry:    "A retry under the same key will get the failure" + stepIsFreed,
		rawRetry: "A retry under the same key will get exactly the bytes that you give" + stepIsFreed},
	"did_not_run": {Button: "Settle as did not run", Settles: true, Reason: true, Risky: true,
		Retry: "A retry will run the effect. If it has run after all, or still may, it will happen twice."},
	"reopen": {Button: "Reopen", Reason: true, Risky: true,
		Retry: "The result is dropped, and a retry will run the effect. If it has run, it will happen twice."},
	"redact": {Button: "Redact", Risky: true,
		Retry: "The result and the notes are erased for good, in the history too, and under any other key that has a copy of the result. The key keeps its state, and a retry of work that is done will be told “done, result not kept”."},
}
