package mcpguard

import (
	"strings"
	"testing"

	"github.com/onceward/onceward/internal/base/jsonobject"
)

// Stored records have these steps. If one changes, its action can run again.
func TestAStepIsItsArgumentsHoweverAModelSpellsThem(t *testing.T) {
	guard := &Guard{Config: Config{Steps: map[string][]string{"pay": {"order", "line"}}}}
	for want, spellings := range map[string][]string{
		"7":                {`7`, `7.0`, `70e-1`, `"7"`, `" 7 "`},
		"700":              {`7e2`},
		"-0.075":           {`-75e-3`, `"-0.075"`},
		"12.5":             {`12.50`},
		"0":                {`0`, `-0.0`},
		"1e99":             {`10e98`},
		"9007199254740993": {`9007199254740993`},
		"a%2Forder%3Db":    {`"a/order=b"`},
		"v1%3AcIm9IKgPwgX-FjYjfQPTS9LhqQUqiW2PuJy6blRyG-M": {`[1,{"a":1,"b":2}]`, `[1.0, {"b":2,"a":1}]`},
	} {
		for _, order := range spellings {
			arguments, _ := jsonobject.Parse([]byte(`{"order":` + order + `,"line":"x","other":1}`))
			x := exchange{Guard: guard, tool: Tool{Name: "pay"}, arguments: arguments}
			if got, err := x.step(); got != "pay/line=x/order="+want || err != nil {
				t.Errorf("%s: got %s, %v", order, got, err)
			}
		}
	}
}

func TestLongStepsFitAndStayApart(t *testing.T) {
	guard, steps := &Guard{Config: Config{Steps: map[string][]string{"write": {"text"}}}}, map[string]bool{}
	for _, end := range []string{"a", "b"} {
		x := exchange{Guard: guard, tool: Tool{Name: "write"}, arguments: jsonobject.Object{}.With("text", strings.Repeat("é", 5000)+end)}
		step, err := x.step()
		if err != nil || len(step) > maxStepBytes || steps[step] {
			t.Errorf("got %s, %v", step, err)
		}
		steps[step] = true
	}
}
