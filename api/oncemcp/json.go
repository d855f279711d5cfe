package oncemcp

import (
	stdjson "encoding/json"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"
)

// The SDK's types are written for encoding/json, and their untyped fields may hold these two of
// its types.
type (
	rawMessage = stdjson.RawMessage
	number     = stdjson.Number
)

// likeSDK follows the rules of encoding/json, so that the guard sees a value as the client will.
var likeSDK = json.JoinOptions(
	jsonv1.DefaultOptionsV1(),
	json.WithMarshalers(json.MarshalFunc(func(n number) ([]byte, error) { return jsonv1.Marshal(jsonv1.Number(n)) })),
)

func marshal(value any) (jsontext.Value, error) { return json.Marshal(value, likeSDK) }

// convert fills to from the JSON of from.
func convert(from, to any) error {
	data, err := marshal(from)
	if err != nil {
		return err
	}
	return json.Unmarshal(data, to, likeSDK)
}
