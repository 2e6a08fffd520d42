package events

import (
	"bytes"
	"encoding/base64"
	"strconv"
	"strings"
	"sync"
	"time"
	"unicode"

	"github.com/cloudevents/sdk-go/v2/event"
	"github.com/cloudevents/sdk-go/v2/types"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// envelope is a received CloudEvent, in either mode, whose data is still to be decoded.
//
// The CloudEvents SDK parses and validates the attributes. They are collected here first because the
// SDK's readers pass over things that the specification forbids (a repeated attribute, text after the
// event, invalid UTF-8), and do not percent-decode headers or match their names in any letter case.
type envelope struct {
	attributes []attribute
	data       []byte     // aliases the message; nil when the event has none
	base64     bool       // data is a JSON string of base64
	time       time.Time  // as the SDK parsed it
	eventType  *inputType // nil if it is unknown, or has not been read
	fault      *Malformed
	// wire is the data, if it could be decoded in the same pass as the attributes.
	wire wireData

	// Space that is reused from one event to the next.
	decoder      jsontext.Decoder
	body         bytes.Buffer
	headers      []header
	quoted       []byte
	context      event.EventContextV1
	sharingSizes json.Options // for the data

	// The last source, and what the SDK made of it. Most events have the same as the one before.
	source    string
	sourceRef *types.URIRef
}

type attribute struct {
	name  []byte
	value jsontext.Value
	text  []byte // of a string; nil for any other value
}

var envelopes = sync.Pool{New: func() any { return &envelope{sharingSizes: new(recentSizes).options()} }}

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
	text, valid := attributeText(value)
	switch earlier := e.find(string(name)); {
	case value[0] == 'n' || earlier != nil && bytes.Equal(earlier.value, value):
	case earlier != nil:
		e.refuse(string(name), "attribute %s is given twice, with different values", quoted(string(name)))
	case !validAttributeName(name):
		e.refuse(string(name), "%s cannot name an attribute: use only a-z and 0-9, and put the event's own fields in data", quoted(string(name)))
	case len(e.attributes) == MaxAttributes:
		e.refuse("", "the event has more than %d attributes", MaxAttributes)
	case !valid:
		e.refuse(string(name), "attribute %s must be valid UTF-8 without control characters", quoted(string(name)))
	default:
		e.attributes = append(e.attributes, attribute{name, value, text})
		if string(name) == "type" {
			e.eventType = inputTypes[string(text)]
		}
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

// attributeText unquotes a string and checks it. Any other value has no text.
func attributeText(value jsontext.Value) (text []byte, valid bool) {
	if value[0] != '"' {
		return nil, true
	}
	if text = value[1 : len(value)-1]; isPlain(text) {
		return text, true
	}
	text, err := jsontext.AppendUnquote(nil, value)
	return text, err == nil && !bytes.ContainsFunc(text, func(r rune) bool {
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

// find returns nil for an attribute that is unset.
func (e *envelope) find(name string) *attribute {
	for i := range e.attributes {
		if string(e.attributes[i].name) == name {
			return &e.attributes[i]
		}
	}
	return nil
}

// bytes returns the text of an attribute that is a string, or else nil.
func (e *envelope) bytes(name string) []byte {
	if a := e.find(name); a != nil {
		return a.text
	}
	return nil
}

// text returns an attribute that is a string of at most limit bytes, or else "".
func (e *envelope) text(name string, limit int) string {
	if text := e.bytes(name); len(text) <= limit {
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
var attributeRules = [...]struct {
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
	if string(e.bytes("specversion")) != event.CloudEventsVersionV1 {
		e.refuse("specversion", `not a CloudEvent 1.0: attribute "specversion" must be the string "1.0"`)
		return
	}
	for i := range attributeRules {
		r := &attributeRules[i]
		switch a := e.find(r.name); {
		case a == nil:
		case len(a.text) > r.limit:
			e.refuse(r.name, "attribute %q is %d bytes long; the limit is %d", r.name, len(a.text), r.limit)
		case len(a.text) == 0:
			e.refuseAttribute(r.name)
		}
	}
	clear(e.context.Extensions)
	e.context = event.EventContextV1{Extensions: e.context.Extensions}
	for i := range e.attributes {
		if !e.parse(&e.attributes[i]) {
			e.refuseAttribute(string(e.attributes[i].name))
		}
	}
	if invalid := e.context.Validate(); invalid != nil {
		for _, r := range attributeRules {
			if invalid[r.name] != nil {
				e.refuseAttribute(r.name)
			}
		}
		e.refuse("", "the event's attributes are not valid")
	}
}

// parse puts an attribute in the SDK's context, through the same calls as the SDK's JSON reader makes. That
// reader would go over the text a second time, and allocate as much as the rest of decoding.
func (e *envelope) parse(a *attribute) (ok bool) {
	c := &e.context
	var err error
	switch string(a.name) {
	case "specversion":
	case "id":
		c.ID = string(a.text)
	case "source":
		if e.source != string(a.text) {
			e.source = string(a.text)
			e.sourceRef = types.ParseURIRef(e.source)
		}
		if e.sourceRef == nil {
			return false
		}
		c.Source = *e.sourceRef
	case "type":
		if e.eventType != nil {
			c.Type = e.eventType.full
		} else {
			c.Type = string(a.text)
		}
	case "time":
		e.time, err = types.ParseTime(string(a.text))
	case "subject":
		c.Subject = new(string(a.text))
	case "datacontenttype":
		c.DataContentType = new(string(a.text))
	case "dataschema":
		c.DataSchema = types.ParseURI(string(a.text))
	default:
		err = c.SetExtension(string(a.name), a.extension())
	}
	return err == nil
}

// extension returns the value that the SDK's JSON reader would make of an attribute.
func (a *attribute) extension() any {
	switch a.value.Kind() {
	case '"':
		return string(a.text)
	case 't', 'f':
		return a.value.Kind() == 't'
	case '0':
		number, err := strconv.ParseFloat(string(a.value), 64)
		if err != nil {
			return 0 // the reader lets a number pass that no float can hold
		}
		return number
	}
	return struct{}{} // stands for any array or object
}

func (e *envelope) refuseAttribute(name string) {
	rule := "a string, a boolean or a 32-bit integer, as every extension is; the event's own fields go in data"
	for _, r := range attributeRules {
		if r.name == name {
			rule = r.rule
		}
	}
	if e.find(name) == nil {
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
	if contentType == "" {
		return ""
	}
	media, _, _ := strings.Cut(contentType, ";")
	return strings.ToLower(strings.TrimSpace(media))
}
