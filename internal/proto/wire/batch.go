package wire

import (
	"cmp"
	"slices"
	"strconv"
	"sync"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/proto/fault"
)

// These are the numbers of the fields that this file encodes or finds without the generated code.
const (
	listField    protowire.Number = 1  // [Batch.Ops] and [Results.Results]
	tracedField  protowire.Number = 2  // [Batch.Traced]
	batchesField protowire.Number = 4  // [Entry.Batches]
	kindField    protowire.Number = 1  // [Op.Op]
	resultField  protowire.Number = 12 // [Op.Result]
	actorField   protowire.Number = 16 // [Op.Actor]
)

// Request is one operation as it was received. It has either the operation or the reason for
// refusing it.
type Request struct {
	Op  api.Op
	Err *api.Error
}

// extras says which to encode of the fields that the first release would refuse.
type extras struct{ actors, traces bool }

// EncodeBatch returns prepared operations as a [Batch], without their actors.
func EncodeBatch(ops []api.Op) []byte {
	buf := appendBatch(make([]byte, 0, Size(ops)), ops, extras{traces: true}, new(Op))
	if Traced(ops) {
		buf = protowire.AppendVarint(protowire.AppendTag(buf, tracedField, protowire.VarintType), 1)
	}
	return buf
}

// EncodeUntraced is [EncodeBatch] without the traceparents.
func EncodeUntraced(ops []api.Op) []byte {
	return appendBatch(make([]byte, 0, Size(ops)), ops, extras{}, new(Op))
}

// EncodeForPeer is [EncodeBatch] with the actors, which the first release would refuse.
func EncodeForPeer(ops []api.Op) []byte {
	return appendBatch(make([]byte, 0, Size(ops)), ops, extras{actors: true, traces: true}, new(Op))
}

func appendBatch(buf []byte, ops []api.Op, with extras, scratch *Op) []byte {
	for _, op := range ops {
		scratch.set(op, with)
		buf = appendElement(buf, scratch)
	}
	return buf
}

// EncodeEntry returns an encoded [Entry] with the fields of head, followed by batches of prepared
// operations. They have their actors and traceparents from version 2 on.
func EncodeEntry(head *Entry, batches [][]api.Op) []byte {
	size, with := head.SizeVT(), extras{actors: head.Version > 1, traces: head.Version > 1}
	for _, ops := range batches {
		size += protowire.SizeTag(batchesField) + 1 + Size(ops)
	}
	buf := make([]byte, head.SizeVT(), size)
	_, _ = head.MarshalToSizedBufferVT(buf) // The generated code cannot fail.
	scratch := new(Op)
	for _, ops := range batches {
		size := 0
		for _, op := range ops {
			scratch.set(op, with)
			size += protowire.SizeTag(listField) + protowire.SizeBytes(scratch.SizeVT())
		}
		buf = protowire.AppendTag(buf, batchesField, protowire.BytesType)
		buf = appendBatch(protowire.AppendVarint(buf, uint64(size)), ops, with, scratch)
	}
	return buf
}

// DecodeBatch reads a [Batch]. A bad operation becomes a request with an error, and the others are
// kept. An error from DecodeBatch itself means that the whole batch is unreadable.
//
// Whoever keeps a result keeps all the memory that it is a slice of. So a result is copied out of buf,
// unless it is most of buf.
func DecodeBatch(buf []byte) ([]Request, error) { return decodeBatch(buf, cap(buf)*3/4) }

// DecodeBatchInPlace is like [DecodeBatch], but every result is a slice of buf.
func DecodeBatchInPlace(buf []byte) ([]Request, error) { return decodeBatch(buf, 0) }

func decodeBatch(buf []byte, copyBelow int) ([]Request, error) {
	var requests []Request
	for len(buf) > 0 {
		number, kind, size := protowire.ConsumeField(buf)
		switch {
		case size < 0:
			return nil, fault.Invalid("body: not a protobuf batch: %w", protowire.ParseError(size))
		case number == tracedField && kind == protowire.VarintType:
			buf = buf[size:]
			continue
		case number != listField || kind != protowire.BytesType:
			return nil, fault.Invalid("field %d: unknown in a batch, which has only ops", number)
		case len(requests) == api.MaxBatchOps:
			return nil, TooManyOps()
		}
		op, err := decodeOp(payload(buf), copyBelow)
		requests, buf = append(requests, Request{op, err}), buf[size:]
	}
	return requests, nil
}

// TooManyOps returns the error for a batch that goes on past the limit.
func TooManyOps() *api.Error {
	return fault.New(api.TooLarge, "ops: over the limit of %d operations a batch", api.MaxBatchOps)
}

// decodeOp checks the fields before it decodes them. The generated decoder allocates for every
// repeated or unknown field, so a small request could otherwise take a lot of memory.
func decodeOp(buf []byte, copyBelow int) (api.Op, *api.Error) {
	kind, err := kindIn(buf)
	if err != nil {
		return nil, err
	}
	from, to, err := checkFields(kind, buf)
	if err != nil {
		return nil, err
	}
	if to-from < copyBelow {
		from, to = 0, 0
	}
	var o Op
	if err := cmp.Or(o.UnmarshalVT(buf[:from]), o.UnmarshalVT(buf[to:])); err != nil {
		return nil, notAnOp(err)
	}
	if from < to { // The generated decoder would copy it.
		o.Result = slices.Clip(payload(buf[from:]))
	}
	return o.API(), nil
}

func notAnOp(err error) *api.Error { return fault.Invalid("op: not a protobuf operation: %w", err) }

// kindIn finds the kind of an encoded [Op], which is nearly always its first field.
func kindIn(buf []byte) (kind Op_Kind, _ *api.Error) {
	for len(buf) > 0 {
		number, encoding, size := protowire.ConsumeField(buf)
		if size < 0 {
			return 0, notAnOp(protowire.ParseError(size))
		}
		if number == kindField && encoding == protowire.VarintType {
			_, _, tagSize := protowire.ConsumeTag(buf)
			value, _ := protowire.ConsumeVarint(buf[tagSize:])
			kind = Op_Kind(value)
			break
		}
		buf = buf[size:]
	}
	if !kind.known() {
		return 0, fault.Invalid("op: kind %d is not one of %s", kind, KindNames())
	}
	return kind, nil
}

// checkFields refuses what protobuf decoding would let through: a field that is unknown or
// repeated, and an empty name, which would be mistaken for one that was left out. It returns where
// the field of the result begins and ends, if there is one.
func checkFields(kind Op_Kind, buf []byte) (resultFrom, resultTo int, _ *api.Error) {
	takes := allowedFields()[kind]
	var seen fieldSet
	for at := 0; at < len(buf); {
		number, encoding, size := protowire.ConsumeField(buf[at:])
		switch {
		case size < 0:
			return 0, 0, notAnOp(protowire.ParseError(size))
		case !takes.has(number):
			return 0, 0, fault.Invalid("%s: unknown field for %s", fieldName(number), kind.Name())
		case seen.has(number):
			return 0, 0, fault.Invalid("%s: given twice", fieldName(number))
		case encoding != protowire.BytesType:
		case number == resultField:
			resultFrom, resultTo = at, at+size
		default:
			if err := checkText(number, payload(buf[at:])); err != nil {
				return 0, 0, err
			}
		}
		seen, at = seen|1<<number, at+size
	}
	return resultFrom, resultTo, nil
}

func checkText(number protowire.Number, value []byte) *api.Error {
	switch {
	case len(value) == 0 && slices.Contains([]string{"namespace", "key", "step"}, fieldName(number)):
		return fault.Invalid("%s: must not be empty", fieldName(number))
	case string(value) == api.Empty:
		// Validation catches all other invalid UTF-8, but takes these bytes for [api.Empty].
		return fault.Invalid("%s: not valid UTF-8", fieldName(number))
	}
	return nil
}

// fieldSet is a set of the field numbers of [Op].
type fieldSet uint64

func (s fieldSet) has(n protowire.Number) bool { return s&(1<<n) != 0 }

// allowedFields returns, for each kind, the numbers of the fields that it takes.
var allowedFields = sync.OnceValue(func() (sets [len(kinds)]fieldSet) {
	for kind, info := range kinds {
		sets[kind] = 1<<kindField | 1<<actorField
		for _, name := range info.fields {
			sets[kind] |= 1 << opFields().ByName(protoreflect.Name(name)).Number()
		}
	}
	return sets
})

func opFields() protoreflect.FieldDescriptors { return new(Op).ProtoReflect().Descriptor().Fields() }

func fieldName(number protowire.Number) string {
	if field := opFields().ByNumber(number); field != nil {
		return string(field.Name())
	}
	return "field " + strconv.Itoa(int(number))
}

// payload returns the contents of the well-formed, length-delimited field at
// the start of buf.
func payload(buf []byte) []byte {
	_, _, tagSize := protowire.ConsumeTag(buf)
	value, _ := protowire.ConsumeBytes(buf[tagSize:])
	return value
}

type message interface {
	SizeVT() int
	MarshalToSizedBufferVT([]byte) (int, error)
}

// appendElement adds m to an encoded [Batch] or [Results]. Encoding the list
// an element at a time lets one message be reused for all of them.
func appendElement(buf []byte, m message) []byte {
	size := m.SizeVT()
	buf = protowire.AppendTag(buf, listField, protowire.BytesType)
	buf = protowire.AppendVarint(buf, uint64(size))
	buf = slices.Grow(buf, size)[:len(buf)+size]
	_, _ = m.MarshalToSizedBufferVT(buf) // It fills the end of buf, and cannot fail.
	return buf
}
