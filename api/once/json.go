package once

import (
	stdjson "encoding/json"
	"errors"
	"reflect"
	"strconv"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"

	"github.com/onceward/onceward/internal/guard/fingerprint"
)

// Fingerprint returns the digest that [Do] stores for an [Op.Input]. It digests the input's JSON,
// ignoring spacing, the order of members and the spelling of numbers, but keeping every digit. A
// []byte is digested as the JSON that it holds, or byte for byte if it is not JSON.
//
// An input with data that its JSON leaves out, such as an unexported field, is an error, because
// two different inputs would otherwise share a digest. A field that is tagged `json:"-"` is
// ignored.
func Fingerprint(input any) (string, error) {
	if data, ok := input.([]byte); ok {
		return fingerprint.JSON(data).String(), nil
	}
	data, err := json.Marshal(input, jsonOptions)
	if err != nil {
		return "", err
	}
	if err := new(lossChecker).check(reflect.ValueOf(input)); err != nil {
		return "", err
	}
	return fingerprint.JSON(data).String(), nil
}

// jsonOptions makes the JSON library read and write users' values as encoding/json does, except
// where that would lose data silently. It refuses text that is not UTF-8 and a struct with no
// exported field, and it keeps the digits of a number that a float64 would round.
//
// This file imports encoding/json only to handle its Number, which users put in their types and
// which the docs promise in a replayed any. go-json-experiment/json v1.27.2 declares a Number of
// its own (v1/decode.go:194), and would treat the standard one as a string.
var jsonOptions = json.JoinOptions(
	jsonv1.DefaultOptionsV1(),
	jsonv1.ReportErrorsWithLegacySemantics(false),
	jsontext.AllowInvalidUTF8(false),
	jsontext.EscapeForHTML(false),
	json.WithMarshalers(json.MarshalFunc(func(n stdjson.Number) ([]byte, error) { return stdjson.Marshal(n) })),
	json.WithUnmarshalers(json.JoinUnmarshalers(
		json.UnmarshalFunc(func(data []byte, n *stdjson.Number) error { return stdjson.Unmarshal(data, n) }),
		json.UnmarshalFromFunc(readUntypedNumber),
	)),
)

// readUntypedNumber reads a JSON number into an any. The result is a float64 if that keeps the
// number's value, and a Number otherwise.
func readUntypedNumber(dec *jsontext.Decoder, into *any) error {
	if dec.PeekKind() != '0' {
		return errors.ErrUnsupported // This tells the library to decode the value as usual.
	}
	token, err := dec.ReadToken()
	if err != nil {
		return err
	}
	literal := token.String()
	*into = stdjson.Number(literal)
	f, err := strconv.ParseFloat(literal, 64)
	if err == nil && fingerprint.Number(strconv.FormatFloat(f, 'e', -1, 64)) == fingerprint.Number(literal) {
		*into = f
	}
	return nil
}
