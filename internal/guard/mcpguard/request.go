package mcpguard

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/api/once"
	"github.com/onceward/onceward/internal/base/jsonobject"
	"github.com/onceward/onceward/internal/guard"
	"github.com/onceward/onceward/internal/guard/fingerprint"
	"github.com/onceward/onceward/internal/guard/notes"
)

// maxStepBytes is below the store's limit, to leave room for a scope's prefix. A longer step is cut
// short and ends in a hash.
const maxStepBytes = 900

// read fills in the call's scope, arguments and key. It returns a refusal if any of them is
// invalid, and otherwise nil.
func (x *exchange) read(call Call) jsonobject.Object {
	// A single tenant's keys are stored with no prefix.
	if call.Scope != guard.SingleTenant {
		var err error
		if x.prefix, err = guard.Prefix(call.Scope); err != nil {
			return Refusal(ScopeMissing, "Nothing was run, because %v. Tell the user.", err)
		}
	}
	if size := len(call.Arguments); size > x.MaxArgumentBytes {
		return Refusal(codeTooLarge, "Nothing was run: the arguments have %d bytes, and the limit is %d. Do it in smaller parts.", size, x.MaxArgumentBytes)
	}
	if kind := call.Arguments.Kind(); len(call.Arguments) > 0 && kind != 'n' {
		var err error
		if x.arguments, err = jsonobject.Parse(call.Arguments); err != nil {
			return Refusal(once.Invalid, "Nothing was run: the arguments must be a JSON object.")
		}
	}
	var ok bool
	x.key, ok = scalarText(x.arguments.Get(keyArgument))
	if !ok || len(x.key) > maxKeyBytes || strings.ContainsFunc(x.key, unicode.IsControl) {
		return Refusal(codeKeyInvalid, "Nothing was run: %s must be one line of text, of at most %d bytes. Call again with such a key.", keyArgument, maxKeyBytes)
	}
	if strings.HasPrefix(x.storeKey(), reservedPrefix) {
		return Refusal(codeKeyInvalid, "Nothing was run: keys that start with %s are reserved. Call again with another.", reservedPrefix)
	}
	return nil
}

// scalarText returns a string or a number as normalised text, because a model may spell the same
// value as 7, 7.0 or "7". Spaces around a string are dropped, and an absent or null value is empty.
// For any other value, ok is false.
func scalarText(value jsontext.Value) (text string, ok bool) {
	switch value.Kind() {
	case 0, 'n':
		return "", true
	case '"':
		return strings.TrimSpace(jsonobject.Text(value)), true
	case '0':
		return decimal(fingerprint.Number(string(value))), true
	}
	return "", false
}

// decimal rewrites a canonical number such as 75e-1 as 7.5. A very large or very small number keeps
// its exponent.
func decimal(canonical string) string {
	const mostZeros = 30
	signed, exponent, _ := strings.Cut(canonical, "e")
	power, err := strconv.Atoi(exponent)
	digits := strings.TrimPrefix(signed, "-")
	switch {
	case err != nil || power > mostZeros || power < -len(digits)-mostZeros:
		return canonical
	case power >= 0:
		return signed + strings.Repeat("0", power)
	}
	sign := signed[:len(signed)-len(digits)]
	digits = strings.Repeat("0", max(1-power-len(digits), 0)) + digits
	return sign + digits[:len(digits)+power] + "." + digits[len(digits)+power:]
}

// storeKey returns the key with its scope's prefix. A key that the store minted gets no prefix,
// because its record's step already carries the scope.
func (x *exchange) storeKey() string {
	if x.key == "" || strings.HasPrefix(x.key, api.MintedPrefix) {
		return x.key
	}
	return x.prefix + x.key
}

// op returns the once.Op for the call, or a refusal.
func (x *exchange) op() (op once.Op, refusal jsonobject.Object) {
	op = x.Config.op()
	arguments := x.arguments.Without(keyArgument).JSON()
	op.Key = x.storeKey()
	op.Fingerprint = fingerprint.Sequence(fingerprint.Bytes([]byte(x.tool.Name)), fingerprint.JSON(arguments)).String()

	about := x.tool.Name
	switch {
	case x.tool.misconfigured != nil:
		x.Logger.Error("onceward: refused a call", "call", x.tool.Name, "error", x.tool.misconfigured)
		return op, Refusal(codeMisconfigured, "Nothing was run, because the settings of this server's guard are wrong: %v. Tell the user.", x.tool.misconfigured)
	case x.Steps[x.tool.Name] != nil:
		step, err := x.step()
		// Check the arguments before the claim. If the tool rejected them, its error would not
		// prove that nothing ran, and the step would be left in doubt.
		if err == nil {
			_, err = validate(x.tool.definition.Get("inputSchema"), x.forwarded())
		}
		if err != nil {
			return op, Refusal(once.Invalid, "Nothing was run, because the arguments are wrong: %.1000v. Correct them and call again.", err)
		}
		op.Step, about = x.prefix+step, about+", step "+step
	case x.key == "" && x.tool.definition == nil:
		return op, Refusal(codeKeyMissing, "Nothing was run: this server lists no tool called %.100q. Check the name.", x.tool.Name)
	case x.key == "":
		return op, Refusal(codeKeyMissing, "Nothing was run: this tool needs the argument %s. %s", keyArgument, requiredKeyHelp)
	}
	// Anybody who may list the store can read the note, so it has only the names of the arguments,
	// apart from the values in the step.
	names := cmp.Or(strings.Join(x.arguments.Without(keyArgument).Names(), ", "), "none")
	op.Note = notes.WithLine("", about+", arguments: "+names)
	return op, nil
}

// step returns the call's step, such as "pay/order=7". Stored records hold these strings, so a
// change of format would let an action run again.
func (x *exchange) step() (string, error) {
	step := url.QueryEscape(x.tool.Name)
	for _, name := range slices.Sorted(slices.Values(x.Steps[x.tool.Name])) {
		value := x.arguments.Get(name)
		text, ok := scalarText(value)
		if !ok {
			text = fingerprint.JSON(value).String()
		} else if text == "" {
			return "", fmt.Errorf("%s is required", name)
		}
		step += "/" + url.QueryEscape(name) + "=" + url.QueryEscape(text)
	}
	if len(step) > maxStepBytes {
		step = step[:maxStepBytes/2] + "…" + fingerprint.Bytes([]byte(step)).String()
	}
	return step, nil
}

// forwarded returns the arguments to pass to the tool. The key is left out unless the tool's schema
// lists it, because the schema may forbid unknown arguments.
func (x *exchange) forwarded() jsontext.Value {
	if x.tool.takes(keyArgument) {
		return x.arguments.JSON()
	}
	return x.arguments.Without(keyArgument).JSON()
}
