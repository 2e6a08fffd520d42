package events

import (
	"bytes"
	"encoding/base64"
	"errors"
	"strings"
	"sync"
	"time"
	"unicode"

	"github.com/cloudevents/sdk-go/v2/event"
	"github.com/go-json-experiment/json/jsontext"
)

// envelope is a received CloudEvent, in either mode, whose data is still to be decoded.
//
// The CloudEvents SDK parses and validates the attributes. They are collected here first because the
// SDK's readers pass over things that the specification forbids (a repeated attribute, text after the
// event, invalid UTF-8), and do not percent-decode headers or match their names in any letter case.
type envelope struct {
	attributes []attribute
	data       []byte    // aliases the message; nil when the event has none
	base64     bool      // data is a JSON string of base64
	time       time.Time // as the SDK parsed it
	fault      *Malformed
	// wire is the data, if it could be decoded in the same pass as the attributes.
	wire wireData

	// Space that is reused from one event to the next.
	decoder jsontext.Decoder
	body    bytes.Buffer
	headers []header
	quoted  []byte
	object  []byte
}

type attribute struct {
	name  []byte
	value jsontext.Value
}

var envelopes = sync.Pool{New: func() any { return new(envelope) }}

// openEnvelope reads a message. Whatever its fault, the attributes that could be read are there.
//
// With onePass it decodes the data on the way where it can, which saves reading it twice. An error there
// leaves the rest of the message unread, so a faulty message is read again without.
func openEnvelope(m Message, onePass bool) *envelope {
	e := envelopes.Get().(*envelope)
	if e.read(m, onePass); e.fault != nil && onePass {
		e.read(m, false)
	}
	if e.fault == nil {
		e.validate()
	}
	if e.fault == nil {
		e.unwrapData()
	}
	return e
}

func (e *envelope) close() {
	e.wire = nil
	envelopes.Put(e)
}

// refuse records a fault, unless there is an earlier one.
func (e *envelope) refuse(field, format string, args ...any) {
	if e.fault == nil {
		e.fault = malformed(ReasonMalformed, field, format, args...)
	}
}

// add collects an attribute. A null one is unset.
func (e *envelope) add(name []byte, value jsontext.Value) {
	switch earlier := e.value(string(name)); {
	case value.Kind() == 'n' || bytes.Equal(earlier, value):
	case earlier != nil:
		e.refuse(string(name), "attribute %s is given twice, with different values", quoted(string(name)))
	case !validAttributeName(name):
		e.refuse(string(name), "%s cannot name an attribute: use only a-z and 0-9, and put the event's own fields in data", quoted(string(name)))
	case len(e.attributes) == MaxAttributes:
		e.refuse("", "the event has more than %d attributes", MaxAttributes)
	case value.Kind() == '"' && !validAttributeText(value):
		e.refuse(string(name), "attribute %s must be valid UTF-8 without control characters", quoted(string(name)))
	default:
		e.attributes = append(e.attributes, attribute{name, value})
	}
}

func validAttributeName(name []byte) bool {
	for _, c := range name {
		if !isLowerOrDigit(c) {
			return false
		}
	}
	return len(name) > 0 && string(name) != "data"
}

func validAttributeText(value jsontext.Value) bool {
	if isPlain(value[1 : len(value)-1]) {
		return true
	}
	text, err := jsontext.AppendUnquote(nil, value)
	return err == nil && !bytes.ContainsFunc(text, func(r rune) bool {
		return unicode.IsControl(r) || unicode.Is(unicode.Noncharacter_Code_Point, r)
	})
}

// isPlain reports whether text is printable ASCII that JSON writes as it is.
func isPlain(text []byte) bool {
	for _, c := range text {
		if c < ' ' || c > '~' || c == '\\' {
			return false
		}
	}
	return true
}

// unquote returns the text of a JSON string, which may alias it, and nil for any other value.
func unquote(value jsontext.Value) []byte {
	if len(value) < 2 || value[0] != '"' {
		return nil
	}
	if bytes.IndexByte(value, '\\') < 0 {
		return value[1 : len(value)-1]
	}
	text, _ := jsontext.AppendUnquote(nil, value) // a lone surrogate becomes U+FFFD
	return text
}

// value returns an attribute as JSON, or nil if it is unset.
func (e *envelope) value(name string) jsontext.Value {
	for i := range e.attributes {
		if string(e.attributes[i].name) == name {
			return e.attributes[i].value
		}
	}
	return nil
}

// text returns an attribute that is a string of at most limit bytes, or else "".
func (e *envelope) text(name string, limit int) string {
	if text := unquote(e.value(name)); len(text) <= limit {
		return string(text)
	}
	return ""
}

// trace drops a context that is too long, as W3C Trace Context allows, and keeps the event.
func (e *envelope) trace() Trace {
	parent := e.text("traceparent", MaxTraceBytes)
	if parent == "" {
		return Trace{}
	}
	return Trace{Parent: parent, State: e.text("tracestate", MaxTraceBytes)}
}

// attributeRules say what the specification's own attributes must be, in the order of their checks.
var attributeRules = []struct {
	name  string
	limit int
	rule  string
}{
	{"id", MaxNameBytes, "a string that is unique within the event's source"},
	{"source", MaxSourceBytes, `a URI reference, such as "/ci/nightly"`},
	{"type", MaxNameBytes, `a string, such as "heddle.app.submitted.v1"`},
	{"time", MaxNameBytes, `an RFC 3339 time, such as "2030-01-02T15:04:05Z"`},
	{"subject", MaxInputBytes, "a string that is not empty"},
	{"dataschema", MaxInputBytes, "an absolute URI"},
	{"datacontenttype", MaxNameBytes, `a media type, such as "application/json"`},
}

// validate has the SDK parse and check the attributes.
func (e *envelope) validate() {
	if version := e.value("specversion"); string(unquote(version)) != event.CloudEventsVersionV1 {
		e.refuse("specversion", `not a CloudEvent 1.0: attribute "specversion" must be the string "1.0"`)
		return
	}
	for _, r := range attributeRules {
		value := e.value(r.name)
		if size := len(unquote(value)); size > r.limit {
			e.refuse(r.name, "attribute %q is %d bytes long; the limit is %d", r.name, size, r.limit)
		} else if value != nil && size == 0 {
			e.refuseAttribute(r.name)
		}
	}
	parsed, err := e.parse(e.attributes)
	if err != nil {
		e.blameUnparsable()
		return
	}
	if invalid, ok := errors.AsType[event.ValidationError](parsed.Validate()); ok {
		for _, r := range attributeRules {
			if invalid[r.name] != nil {
				e.refuseAttribute(r.name)
			}
		}
		e.refuse("", "the event's attributes are not valid")
	}
	e.time = parsed.Time()
}

// parse gives the SDK the attributes as a structured event without data.
func (e *envelope) parse(attributes []attribute) (event.Event, error) {
	object := append(e.object[:0], `{"specversion":"1.0"`...)
	for _, a := range attributes {
		if string(a.name) != "specversion" {
			object = append(append(append(append(object, `,"`...), a.name...), `":`...), a.value...)
		}
	}
	e.object = append(object, '}')
	var parsed event.Event
	err := parsed.UnmarshalJSON(e.object)
	return parsed, err
}

// blameUnparsable finds the attribute that the SDK could not parse, since its error does not say.
func (e *envelope) blameUnparsable() {
	for i, a := range e.attributes {
		if _, err := e.parse(e.attributes[i : i+1]); err != nil {
			e.refuseAttribute(string(a.name))
		}
	}
	e.refuse("", "the event's attributes are not valid")
}

func (e *envelope) refuseAttribute(name string) {
	rule := "a string, a boolean or a 32-bit integer, as every extension is; the event's own fields go in data"
	for _, r := range attributeRules {
		if r.name == name {
			rule = r.rule
		}
	}
	if e.value(name) == nil {
		e.refuse(name, "attribute %s is missing: it must be %s", quoted(name), rule)
	} else {
		e.refuse(name, "attribute %s must be %s", quoted(name), rule)
	}
}

// unwrapData leaves the data as JSON text.
func (e *envelope) unwrapData() {
	contentType := e.text("datacontenttype", MaxNameBytes)
	if media := mediaType(contentType); media != "" && !strings.HasSuffix(media, "/json") && !strings.HasSuffix(media, "+json") {
		e.refuse("datacontenttype", `the data must be JSON, but its content type is %s: use "application/json"`, quoted(contentType))
	}
	if !e.base64 {
		return
	}
	if contentType == "" {
		e.refuse("datacontenttype", `"data_base64" needs a "datacontenttype" of "application/json"`)
	}
	data, err := base64.StdEncoding.AppendDecode(nil, unquote(e.data))
	if err != nil || len(data) == 0 {
		e.refuse("data_base64", `"data_base64" must be a string of base64`)
	}
	e.data = data
}

// mediaType returns a content type in lower case, without its parameters.
func mediaType(contentType string) string {
	media, _, _ := strings.Cut(contentType, ";")
	return strings.ToLower(strings.TrimSpace(media))
}
