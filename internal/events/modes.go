package events

import (
	"bytes"
	"cmp"
	"encoding/hex"
	"errors"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/cloudevents/sdk-go/v2/event"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

const (
	headerPrefix      = "ce-"
	headerContentType = "content-type"
	batchRefusal      = "NATS has no batch mode for CloudEvents: send each event as a message of its own, or use `heddle publish`"
)

// header is one value of a NATS header, whose name is in lower case.
type header struct{ name, value string }

// read collects the attributes and data of a message. The content type alone cannot tell its mode,
// because the Go SDK and the NATS binding's own example send structured events with no header at all.
func (e *envelope) read(m Message, onePass bool) {
	e.attributes, e.data, e.base64, e.fault, e.wire = e.attributes[:0], nil, false, nil, nil
	e.time, e.eventType = time.Time{}, nil
	contentType, binary := e.collectHeaders(m.Header)
	body := bytes.TrimPrefix(m.Data, []byte("\ufeff"))
	switch media := mediaType(contentType); {
	case strings.HasPrefix(media, "application/cloudevents-batch"):
		e.refuse("", batchRefusal)
	case strings.HasPrefix(media, "application/cloudevents+") && media != event.ApplicationCloudEventsJSON:
		e.refuse("", "event format %s is not supported: use %s", quoted(media), event.ApplicationCloudEventsJSON)
	case binary && !strings.HasPrefix(media, "application/cloudevents"):
		e.readBinary(contentType, body)
	default:
		e.readStructured(body, onePass)
	}
}

// collectHeaders keeps the headers that bear on the event, sorted, so that of several faults the same
// one is always reported.
func (e *envelope) collectHeaders(all map[string][]string) (contentType string, binary bool) {
	e.headers = e.headers[:0]
	for name, values := range all {
		if name == "" || name[0] != 'c' && name[0] != 'C' {
			continue
		}
		if name = strings.ToLower(name); name == headerContentType || strings.HasPrefix(name, headerPrefix) {
			for _, value := range values {
				e.headers = append(e.headers, header{name, value})
			}
		}
	}
	slices.SortFunc(e.headers, func(a, b header) int {
		return cmp.Or(strings.Compare(a.name, b.name), strings.Compare(a.value, b.value))
	})
	for _, h := range e.headers {
		switch h.name {
		case headerContentType:
			contentType = h.value
		case headerPrefix + "specversion":
			binary = true
		}
	}
	return contentType, binary
}

func (e *envelope) readBinary(contentType string, body []byte) {
	e.quoted = e.quoted[:0]
	for _, h := range e.headers {
		if name, ok := strings.CutPrefix(h.name, headerPrefix); ok {
			e.addHeader(name, decodeHeaderValue(h.value))
		}
	}
	if contentType != "" && e.find("datacontenttype") == nil {
		e.addHeader("datacontenttype", contentType)
	}
	if len(body) > 0 {
		e.data = body
	}
}

func (e *envelope) addHeader(name, value string) {
	start := len(e.quoted)
	var err error
	if e.quoted, err = jsontext.AppendQuote(append(e.quoted, name...), value); err != nil {
		e.refuse(name, "header %s is not valid UTF-8 once it is percent-decoded", quoted(headerPrefix+name))
		return
	}
	e.add(e.quoted[start:start+len(name)], e.quoted[start+len(name):])
}

// decodeHeaderValue undoes double-quoting, then percent-encoding. A '%' that starts no escape is kept,
// where url.PathUnescape would fail, because the Go SDK sends values unencoded.
func decodeHeaderValue(value string) string {
	if len(value) >= 2 && value[0] == '"' && value[len(value)-1] == '"' {
		var text []byte
		for i := 1; i < len(value)-1; i++ {
			if value[i] == '\\' && i+1 < len(value)-1 {
				i++
			}
			text = append(text, value[i])
		}
		value = string(text)
	}
	if !strings.Contains(value, "%") {
		return value
	}
	text := make([]byte, 0, len(value))
	for i := 0; i < len(value); i++ {
		if value[i] == '%' && i+2 < len(value) {
			if decoded, err := hex.AppendDecode(text, []byte(value[i+1:i+3])); err == nil {
				text, i = decoded, i+2
				continue
			}
		}
		text = append(text, value[i])
	}
	return string(text)
}

// lenient leaves repeated names and bad UTF-8 to later checks, which can name the field at fault.
var lenient = []jsontext.Options{jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)}

func (e *envelope) readStructured(body []byte, onePass bool) {
	e.body = *bytes.NewBuffer(body)
	e.decoder.Reset(&e.body, lenient...)
	switch e.decoder.PeekKind() {
	case '{':
	case '[':
		e.refuse("", batchRefusal)
		return
	default:
		e.refuse("", "not a CloudEvent: send a JSON object with specversion, id, source, type and data, or the data alone under ce- headers that include ce-specversion")
		return
	}
	if err := e.readMembers(body, onePass); err != nil {
		// Broken JSON comes before any fault that it caused on the way.
		e.fault = syntaxFault("the event", err)
	} else if _, err := e.decoder.ReadToken(); !errors.Is(err, io.EOF) {
		e.refuse("", "there is more text after the event: send each event as a message of its own")
	}
}

func (e *envelope) readMembers(body []byte, onePass bool) error {
	next := func() ([]byte, error) {
		value, err := e.decoder.ReadValue() // only valid until the next read, unlike the body
		end := int(e.decoder.InputOffset())
		return body[end-len(value) : end], err
	}
	if _, err := e.decoder.ReadToken(); err != nil {
		return err
	}
	for e.decoder.PeekKind() != '}' {
		name, err := next()
		if err != nil {
			return err
		}
		name = unquote(name)
		if onePass && string(name) == "data" && e.decoder.PeekKind() == '{' {
			if t := e.eventType; t != nil && t.allows(len(body)) {
				start := e.decoder.InputOffset()
				e.wire = t.newWire()
				if err := json.UnmarshalDecode(&e.decoder, e.wire, e.sharingSizes); err != nil {
					return err
				}
				e.setData(bytes.TrimLeft(body[start:e.decoder.InputOffset()], ": \t\r\n"), false)
				continue
			}
		}
		value, err := next()
		if err != nil {
			return err
		}
		switch string(name) {
		case "data":
			e.setData(value, false)
		case "data_base64":
			e.setData(value, true)
		default:
			e.add(name, value)
		}
	}
	_, err := e.decoder.ReadToken()
	return err
}

func (e *envelope) setData(value jsontext.Value, base64 bool) {
	switch {
	case value.Kind() == 'n':
	case e.data != nil:
		e.refuse("data", `the event must have "data" or "data_base64", and only once`)
	default:
		e.data, e.base64 = value, base64
	}
}
