package events

import (
	"fmt"
	"strings"

	"github.com/heddle-io/heddle/internal/resolver"
)

// Namespace is the first token of every subject of one federation, and the stem of its stream names.
// A method that takes a sender's or reader's name also takes "*", to make a filter.
type Namespace string

// DefaultNamespace is the namespace of a federation that has its NATS to itself.
const DefaultNamespace Namespace = "heddle"

// Message is a NATS message. Header has the shape of nats.Header, with names as the sender spelt them.
type Message struct {
	Subject string
	Header  map[string][]string
	Data    []byte
}

// Kind says who sends on a subject, and so which event types belong there.
type Kind string

// The kinds of sender. KindUnknown stands for a subject that is none of the others.
const (
	KindApp        Kind = "app"
	KindSubcluster Kind = "subcluster"
	KindAdmin      Kind = "admin"
	KindHeartbeat  Kind = "heartbeat"
	KindSys        Kind = "sys"
	KindUnknown    Kind = "_"
)

// UnknownSender stands for a sender whose name is malformed.
const UnknownSender = "_"

const identityRule = "1 to 64 letters, digits, '-' and '_'"

// ValidIdentity reports whether name can be a tenant, subcluster or operator, and so a subject token.
func ValidIdentity(name string) bool { return resolver.ValidIdentity(name) }

func isLowerOrDigit(c byte) bool { return 'a' <= c && c <= 'z' || '0' <= c && c <= '9' }

// CheckIdentity is ValidIdentity with an error for people. The role is a word such as "tenant".
func CheckIdentity(role, name string) error {
	if ValidIdentity(name) {
		return nil
	}
	return fmt.Errorf("%s %s must be %s", role, quoted(name), identityRule)
}

// Validate refuses a namespace that cannot be part of subjects and stream names. Stream names are in
// upper case, so two namespaces that differed only in case would share their streams.
func (ns Namespace) Validate() error {
	if name := string(ns); !ValidIdentity(name) || name != strings.ToLower(name) {
		return fmt.Errorf("namespace %s must be %s, in lower case", quoted(name), identityRule)
	}
	return nil
}

// LogStream names the stream of inputs.
func (ns Namespace) LogStream() string { return strings.ToUpper(string(ns)) + "_LOG" }

// DecisionStream names the stream of outputs.
func (ns Namespace) DecisionStream() string { return strings.ToUpper(string(ns)) + "_DECISIONS" }

// InFilter matches all that tenants, subclusters and operators write to the log.
func (ns Namespace) InFilter() string { return string(ns) + ".in.>" }

// SysFilter matches all that workers write to the log.
func (ns Namespace) SysFilter() string { return string(ns) + ".sys.>" }

// OutFilter matches every output.
func (ns Namespace) OutFilter() string { return string(ns) + ".out.>" }

// HeartbeatFilter matches heartbeats, those with a malformed sender included.
func (ns Namespace) HeartbeatFilter() string { return string(ns) + ".heartbeat.>" }

// Input is the subject on which a sender of this kind writes.
func (ns Namespace) Input(kind Kind, sender string) string {
	if kind == KindHeartbeat || kind == KindSys {
		return string(ns) + "." + string(kind) + "." + sender
	}
	return string(ns) + ".in." + string(kind) + "." + sender
}

// Heartbeat is where a subcluster's nodes beat, on core NATS.
func (ns Namespace) Heartbeat(subcluster string) string { return ns.Input(KindHeartbeat, subcluster) }

// InApp is where a tenant submits, asks and cancels.
func (ns Namespace) InApp(tenant string) string { return ns.Input(KindApp, tenant) }

// InSubcluster is where a subcluster reports.
func (ns Namespace) InSubcluster(name string) string { return ns.Input(KindSubcluster, name) }

// InAdmin is where an operator marks subclusters and applies configs.
func (ns Namespace) InAdmin(operator string) string { return ns.Input(KindAdmin, operator) }

// The last tokens of the subjects that workers write.
const (
	sysView     = "view"
	sysTick     = "tick"
	sysContinue = "continue"
	sysClaim    = "claim"
)

// SysView is where the fold logs ViewChanged.
func (ns Namespace) SysView() string { return ns.Input(KindSys, sysView) }

// SysTick is where the fold logs Tick.
func (ns Namespace) SysTick() string { return ns.Input(KindSys, sysTick) }

// SysContinue is where the worker logs Continue.
func (ns Namespace) SysContinue() string { return ns.Input(KindSys, sysContinue) }

// SysClaim is where a new leader logs the Continue that fences the old leader's writes to the log.
func (ns Namespace) SysClaim() string { return ns.Input(KindSys, sysClaim) }

// WorkerStatus is where workers tell each other their role and lag, on core NATS.
func (ns Namespace) WorkerStatus() string { return string(ns) + ".worker.status" }

// OutPlacement is where a tenant reads what became of its applications.
func (ns Namespace) OutPlacement(tenant string) string {
	return string(ns) + ".out.placement." + tenant
}

// OutRequest is where a subcluster reads what to start and stop.
func (ns Namespace) OutRequest(subcluster string) string {
	return string(ns) + ".out.request." + subcluster
}

// OutView is where subclusters' changes of state are announced.
func (ns Namespace) OutView() string { return string(ns) + ".out.view" }

// OutConfig is where a new config is announced.
func (ns Namespace) OutConfig() string { return string(ns) + ".out.config" }

// OutInvalid is where a sender reads the refusals of its inputs.
func (ns Namespace) OutInvalid(kind Kind, sender string) string {
	return string(ns) + ".out.invalid." + string(kind) + "." + sender
}

// OutputSubject is where an output goes.
func (ns Namespace) OutputSubject(data OutputData) string {
	switch d := data.(type) {
	case *ContainersRequested:
		return ns.OutRequest(d.Subcluster)
	case *ContainersReleased:
		return ns.OutRequest(d.Subcluster)
	case *SubclusterChanged:
		return ns.OutView()
	case *ConfigChanged:
		return ns.OutConfig()
	case *InputRefused:
		kind, sender, _ := ns.ParseInput(d.Subject)
		return ns.OutInvalid(kind, sender)
	}
	tenant, _, _ := AppOf(data)
	return ns.OutPlacement(tenant)
}

// ParseInput is the reverse of Input. For any other subject ok is false, and what could not be read
// is KindUnknown or UnknownSender, so the results are always safe as subject tokens.
func (ns Namespace) ParseInput(subject string) (kind Kind, sender string, ok bool) {
	first, rest, _ := strings.Cut(subject, ".")
	rest, logged := strings.CutPrefix(rest, "in.")
	token, sender, _ := strings.Cut(rest, ".")
	switch kind = Kind(token); kind {
	case KindApp, KindSubcluster, KindAdmin:
		ok = logged
	case KindHeartbeat, KindSys:
		ok = !logged
	}
	if !ok || first != string(ns) {
		return KindUnknown, UnknownSender, false
	}
	if !ValidIdentity(sender) {
		return kind, UnknownSender, false
	}
	return kind, sender, true
}
