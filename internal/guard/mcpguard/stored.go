package mcpguard

import (
	"bytes"
	"errors"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/onceward/onceward/internal/guard/envelope"
	"github.com/onceward/onceward/internal/guard/jsonobject"
	"github.com/onceward/onceward/internal/guard/notes"
)

// stored is the value that a guard stores: {"mcp_result": a CallToolResult}. Later
// releases must read it. Any other value is an operator's. The zero value is a
// result that was not kept.
type stored struct {
	result        jsonobject.Object
	operatorValue jsontext.Value
}

var errNotKept = errors.New("the tool's answer could not be kept")

// storedOf returns what can be kept of result. An error is cut to fit, since "done,
// result not kept" would pass it off as a success.
func storedOf(result jsonobject.Object) stored {
	data := result.Without("resultType").JSON()
	// Half of a surrogate pair, as JavaScript leaves when it cuts text, becomes U+FFFD.
	if data.Format(jsonobject.Lenient, jsontext.PreserveRawStrings(false)) == nil {
		result, _ = jsonobject.Parse(data)
	}
	if result.True("isError") && !envelope.Fits(stored{result: result}) {
		result = Failure(notes.Clip(textOf(result), maxShownBytes))
	}
	return stored{result: result}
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

// encode returns s as once.Do would store it beside failure, which may be nil.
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
