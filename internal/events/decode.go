package events

import (
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// wireData is the JSON form of an input's data. For most types it is the type itself.
type wireData interface {
	// inspect checks the data, fills in its defaults and returns it.
	inspect(*inspector) InputData
}

// inputType is an event type that Heddle reads.
type inputType struct {
	name      string
	full      string // the CloudEvents type
	kind      Kind
	tokens    []string // for an entry that workers write, the last tokens of its subjects
	operators bool     // an operator may send it too, naming the tenant
	large     bool     // only the server's limit bounds its size
	newWire   func() wireData
}

func (t *inputType) empty() InputData { return t.newWire().inspect(new(inspector)) }

func (t *inputType) sentBy(kind Kind) bool { return kind == t.kind || kind == KindAdmin && t.operators }

// inputTypes is keyed by the CloudEvents type.
var inputTypes = func() map[string]*inputType {
	types := make(map[string]*inputType)
	for _, t := range []inputType{
		{kind: KindHeartbeat, large: true, newWire: func() wireData { return new(wireHeartbeat) }},
		{kind: KindApp, newWire: func() wireData { return new(wireSubmitted) }},
		{kind: KindApp, newWire: func() wireData { return new(wireAsked) }},
		{kind: KindApp, operators: true, newWire: func() wireData { return new(AppCancelled) }},
		{kind: KindApp, operators: true, newWire: func() wireData { return new(AppUpdated) }},
		{kind: KindSubcluster, newWire: func() wireData { return new(wireGranted) }},
		{kind: KindSubcluster, newWire: func() wireData { return new(ContainersEnded) }},
		{kind: KindSubcluster, newWire: func() wireData { return new(AppRefused) }},
		{kind: KindSubcluster, newWire: func() wireData { return new(AppFinished) }},
		{kind: KindSubcluster, newWire: func() wireData { return new(AppRecalled) }},
		{kind: KindAdmin, newWire: func() wireData { return new(SubclusterMarked) }},
		{kind: KindAdmin, large: true, newWire: func() wireData { return new(ConfigApplied) }},
		{kind: KindAdmin, large: true, newWire: func() wireData { return new(ConfigPart) }},
		{kind: KindSys, tokens: []string{sysView}, large: true, newWire: func() wireData { return new(ViewChanged) }},
		{kind: KindSys, tokens: []string{sysTick}, newWire: func() wireData { return new(Tick) }},
		{kind: KindSys, tokens: []string{sysContinue, sysClaim}, newWire: func() wireData { return new(Continue) }},
	} {
		t.name = t.empty().Name()
		t.full = Type(t.name)
		types[t.full] = &t
	}
	return types
}()

// senderRoles name what the last token of a subject is.
var senderRoles = map[Kind]string{
	KindApp: "tenant", KindSubcluster: "subcluster", KindHeartbeat: "subcluster", KindAdmin: "operator", KindSys: "entry",
}

// DecodeInput decodes an entry of the log. It never fails: the data of a bad entry is a *Malformed,
// which depends on the message alone. The result shares no memory with m.Data, but its resources may be
// those of other inputs too, and must not be changed.
func (ns Namespace) DecodeInput(seq uint64, at time.Time, m Message) *Input {
	e := openEnvelope(m, true)
	defer e.close()
	kind, sender, _ := ns.ParseInput(m.Subject)
	in := &Input{Seq: seq, Time: at, Subject: m.Subject, Sender: sender, Trace: e.trace()}

	d, fault := ns.decodeData(m, e)
	if fault == nil && kind == KindHeartbeat {
		fault = malformed(ReasonWrongSubject, "", "a heartbeat does not belong in the log: publish it on core NATS")
	}
	if fault != nil {
		in.Subject, in.ID, in.Data = Clip(m.Subject, MaxNameBytes), e.text("id", MaxNameBytes), fault
		return in
	}
	in.ID = e.context.ID
	in.Data, in.Content, in.Objection = d.data, d.content, d.objection
	in.indexPayloads()
	// A part must count each time it is sent, or a config that is sent again would arrive without it.
	if _, part := d.data.(*ConfigPart); kind != KindSys && !part {
		in.Key = keyOf(m.Subject, e.source, in.ID)
	}
	return in
}

// DecodeHeartbeat decodes a node.heartbeat. Its error is a *Malformed. The result shares no memory
// with m.Data, but its resources may be those of other heartbeats too, and must not be changed.
func (ns Namespace) DecodeHeartbeat(m Message) (*Heartbeat, error) {
	e := openEnvelope(m, true)
	defer e.close()
	d, fault := ns.decodeData(m, e)
	if fault != nil {
		return nil, fault
	}
	beat, ok := d.data.(*Heartbeat)
	if !ok {
		return nil, malformed(ReasonWrongSubject, "type", "%s is not a heartbeat", Type(d.data.Name()))
	}
	beat.Time = e.time
	return beat, nil
}

// decodeData checks that the event is of a known type and on that type's subject, and decodes its data.
func (ns Namespace) decodeData(m Message, e *envelope) (decoded, *Malformed) {
	t := e.eventType
	if size := e.size(m); !t.allows(size) {
		return decoded{}, malformed(ReasonOversized, "", "the event is %d bytes long; the limit is %d (256 KiB)", size, MaxInputBytes)
	}
	if e.fault != nil {
		return decoded{}, e.fault
	}
	kind, sender, ok := ns.ParseInput(m.Subject)
	switch {
	case t == nil:
		return decoded{}, unknownType(e.text("type", MaxNameBytes), kind)
	case t.kind == KindSys && (kind != KindSys || !slices.Contains(t.tokens, sender)):
		return decoded{}, malformed(ReasonWrongSubject, "type", "only workers write %s, on %s", Type(t.name), ns.Input(KindSys, t.tokens[0]))
	case !t.sentBy(kind):
		return decoded{}, malformed(ReasonWrongSubject, "type", "%s belongs on %s, not on %s",
			Type(t.name), ns.Input(t.kind, "<"+senderRoles[t.kind]+">"), quoted(m.Subject))
	case !ok:
		role := senderRoles[kind]
		return decoded{}, malformed(ReasonWrongSubject, role, "subject %s must be %s, where the %s is %s; an event file takes it from the data",
			quoted(m.Subject), ns.Input(kind, "<"+role+">"), role, identityRule)
	case e.data == nil:
		return decoded{}, malformed(ReasonMalformed, "data", "the event has no data")
	}
	if e.wire == nil {
		e.wire = t.newWire()
		if err := json.Unmarshal(e.data, e.wire, strict); err != nil {
			return decoded{}, dataFault(t.name, err)
		}
	}
	return inspect(t, kind, sender, e.wire)
}

var strict = json.JoinOptions(json.RejectUnknownMembers(true), jsontext.AllowDuplicateNames(false), jsontext.AllowInvalidUTF8(false))

// allows reports whether an event of this type, which may be nil, can have this size.
func (t *inputType) allows(size int) bool { return size <= MaxInputBytes || t != nil && t.large }

// size counts what the sender wrote, in either mode.
func (e *envelope) size(m Message) int {
	size := len(m.Data)
	for _, h := range e.headers {
		size += len(h.name) + len(h.value)
	}
	return size
}

func unknownType(eventType string, kind Kind) *Malformed {
	var known []string
	for name, t := range inputTypes {
		if t.sentBy(kind) || kind == KindUnknown && t.kind != KindSys {
			known = append(known, name)
		}
	}
	slices.Sort(known)
	return malformed(ReasonUnknownType, "type", "unknown event type %s: use one of %s", quoted(eventType), strings.Join(known, ", "))
}
