package mcpguard

import (
	"bytes"
	"errors"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/onceward/onceward/internal/base/jsonobject"
	"github.com/onceward/onceward/internal/guard/envelope"
	"github.com/onceward/onceward/internal/guard/notes"
)

// stored is the value in a call's record. The guard writes {"mcp_result": a CallToolResult}, and
// later releases must be able to read that. A value of any other shape was recorded by an operator.
// The zero value stands for a result that was not kept.
type stored struct {
	result        jsonobject.Object
	operatorValue jsontext.Value
}

var errNotKept = errors.New("the tool's answer could not be kept")

// storedOf returns the value to store for result. An error that is too large is cut to fit, because
// otherwise it would be replayed as "done, result not kept", which reads as a success.
func storedOf(result jsonobject.Object) stored {
	data := result.Without("resultType").JSON()
	// JavaScript can leave half of a surrogate pair when it cuts a string. Replace that with
	// U+FFFD, so that the stored JSON is valid.
	if data.Format(jsonobject.Lenient, jsontext.PreserveRawStrings(false)) == nil {
		result, _ = jsonobject.Parse(data)
	}
	if result.True("isError") && !envelope.Fits(stored{result: result}) {
		result = Failure(notes.Clip(textOf(result), maxShownBytes))
	}
	return stored{result: result}
}

// GivenOf returns a reconciler's result in the form in which the tool's own would have been stored.
func GivenOf(result jsonobject.Object) envelope.Given {
	data, _ := storedOf(result).MarshalJSON() // It fails only if there is no result.
	return data
}

func (s stored) MarshalJSON() ([]byte, error) {
	switch {
	case s.operatorValue != nil:
		return s.operatorValue, nil
	case s.result == nil:
		return nil, errNotKept
	}
	return jsonobject.Object{}.With(envelope.MCPMember, s.result).JSON(), nil
}

func (s *stored) UnmarshalJSON(data []byte) error {
	data = bytes.Clone(data)
	value, _ := jsonobject.Parse(data)
	s.result = value.Object(envelope.MCPMember)
	if s.result == nil {
		s.operatorValue = data
	}
	return nil
}

// encode returns the bytes that once.Do would store for s and failure, which may be nil.
func (s stored) encode(failure error) []byte {
	record := envelope.Of[*stored]{Version: envelope.Version, Value: &s}
	if failure != nil {
		record.Error = new(failure.Error())
	}
	if !envelope.Fits(s) {
		record.Value, record.NotKept = nil, errNotKept.Error()
	}
	data, _ := json.Marshal(record) // Fits has shown that it has a JSON form.
	return data
}

// readStored returns the value in a record's result, and whether it is a final
// failure. A result in another format counts as not kept.
func readStored(data []byte) (_ stored, final bool) {
	var record envelope.Of[stored]
	if json.Unmarshal(data, &record) != nil || record.Version != envelope.Version {
		return stored{}, false
	}
	return record.Value, record.Error != nil
}
