package httpapi

import (
	"runtime"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/proto/wire"
)

func TestABodyOfTinyElementsTakesLittleMoreMemoryThanItsSize(t *testing.T) {
	const size, multiple = api.MaxBatchBytes, 4
	fill := func(element string) string { return strings.Repeat(element, size/len(element)) }
	batchOf := func(op string) string { return string(protowire.AppendString([]byte{0x0a}, op)) }
	nested := strings.Repeat("[", 9000) + strings.Repeat("]", 9000)

	commit := func(body []byte) { _, _ = DecodeOp(wire.Op_COMMIT, body) }
	list := func(body []byte) { _, _ = DecodeList(body) }
	batch := func(body []byte) { _, _ = DecodeBatch(body) }
	protobuf := func(body []byte) { _, _ = wire.DecodeBatch(body) }
	for name, c := range map[string]struct {
		decode func([]byte)
		body   string
	}{
		"repeated fields":          {commit, `{` + fill(`"key":0,`) + `"":0}`},
		"repeated fields, list":    {list, `{` + fill(`"":0,`) + `"":0}`},
		"escapes":                  {commit, `{"key":"` + fill(`a\n`) + `"}`},
		"elements of a result":     {commit, `{"result":[` + fill(`0, `) + `0]}`},
		"members of a result":      {commit, `{"result":{` + fill(`"":0,`) + `"":0}}`},
		"endless nesting":          {commit, `{"result":` + fill(`[`)},
		"endless objects":          {commit, fill(`{"":`)},
		"operations":               {batch, `{"ops":[` + fill(`{},`) + `{}]}`},
		"fields of operations":     {batch, `{"ops":[` + fill(`{`+strings.Repeat(`"":0,`, 1700)+`"":0},`) + `{}]}`},
		"nested operations":        {batch, `{"ops":[` + fill(`{"op":"mark","result":`+nested+`},`) + `{}]}`},
		"protobuf operations":      {protobuf, fill(batchOf(""))},
		"protobuf repeated fields": {protobuf, batchOf("\x08\x01" + fill("\x5a\x00"))},
		"protobuf unknown fields":  {protobuf, batchOf("\x08\x01" + fill("\x78\x00"))},
		"protobuf fields of many":  {protobuf, fill(batchOf("\x08\x01" + strings.Repeat("\x5a\x00", 4200)))},
		"protobuf nesting":         {protobuf, batchOf(fill("\x7b"))},
	} {
		body := []byte(c.body)
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		c.decode(body)
		runtime.ReadMemStats(&after)
		if allocated := after.TotalAlloc - before.TotalAlloc; allocated > multiple*size {
			t.Errorf("%s: it allocated %.1f times the body", name, float64(allocated)/size)
		}
	}
}
