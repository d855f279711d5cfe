package httpapi

import (
	"bytes"
	"encoding/base64"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/onceward/onceward/api"
)

// A server does not pass a result through the JSON encoder, which would parse it once more and copy
// it several times. It encodes the reply with a gap in place of each result, and then fills the gaps.
//
// Nothing else in a reply looks like a gap, because a quote inside a string is escaped.
const gap = `"result":0`

// maxCopiedBytes is the size up to which a result is copied into its reply, to save a write.
const maxCopiedBytes = 16 << 10

// Encoded is a result as a member of a JSON record. Any number of replies may share it.
type Encoded struct {
	before, after string
	value         []byte
}

// Len returns the size of the result in a reply.
func (e Encoded) Len() int { return len(e.value) }

// Encode returns the JSON form of a result, which may share its memory.
func Encode(result []byte) Encoded {
	if embeddable(result) {
		return Encoded{`"result":`, "", result}
	}
	return Encoded{`"result_base64":"`, `"`, base64.StdEncoding.AppendEncode(nil, result)}
}

// EncodeAnswer returns the reply to one operation, in pieces that are to be sent in order. It calls
// result if the answer carries one, and a large result is a piece of its own.
func EncodeAnswer(a api.Answer, result func() Encoded) [][]byte {
	text := Marshal(withGap(a))
	if !hasResult(a) {
		return [][]byte{text}
	}
	return fill(text, []Encoded{result()})
}

// EncodeResults is like [EncodeAnswer] for the reply to a batch.
func EncodeResults(results []api.Result, result func(i int) Encoded) [][]byte {
	reply := Results{make([]Result, len(results))}
	var encoded []Encoded
	for i := range results {
		r := &results[i]
		if r.Err != nil {
			reply.Results[i].Error = new(ProblemOf(r.Err))
			continue
		}
		reply.Results[i].Answer = new(withGap(r.Answer))
		if hasResult(r.Answer) {
			encoded = append(encoded, result(i))
		}
	}
	return fill(Marshal(reply), encoded)
}

func withGap(a api.Answer) Answer {
	answer := Answer{a.Outcome, RecordOf(a.Record), jsonTime(a.Now)}
	if hasResult(a) {
		answer.Record.Result = jsontext.Value("0")
	}
	return answer
}

// fill puts the results in the gaps of text.
func fill(text []byte, results []Encoded) (pieces [][]byte) {
	size := len(text)
	for _, r := range results {
		size += len(r.before) + len(r.after)
		if len(r.value) <= maxCopiedBytes {
			size += len(r.value)
		}
	}
	piece := make([]byte, 0, size)
	for _, r := range results {
		var head []byte
		head, text, _ = bytes.Cut(text, []byte(gap))
		piece = append(append(piece, head...), r.before...)
		if len(r.value) <= maxCopiedBytes {
			piece = append(piece, r.value...)
		} else {
			pieces, piece = append(pieces, piece, r.value), piece[len(piece):]
		}
		piece = append(piece, r.after...)
	}
	return append(pieces, append(piece, text...))
}
