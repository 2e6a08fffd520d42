package offline

import (
	"fmt"

	"github.com/heddle-io/heddle/internal/events"
)

// payloads keeps the inputs that carry a payload while their application is open. The router refers to
// them by sequence, and a worker would fetch them from the log.
type payloads struct {
	bySeq map[uint64]*events.Input
	byApp map[events.Key][]uint64
}

func newPayloads() payloads {
	return payloads{make(map[uint64]*events.Input), make(map[events.Key][]uint64)}
}

// resolve fills in the payloads of an input's decision.
func (p payloads) resolve(in *events.Input, decision *events.Decision) {
	if hasPayload(in) {
		tenant, app, _ := events.AppOf(in.Data)
		key := events.AppKey(tenant, app)
		p.bySeq[in.Seq], p.byApp[key] = in, append(p.byApp[key], in.Seq)
	}
	if err := events.ResolvePayloads(decision, p.fetch); err != nil {
		panic(fmt.Sprintf("offline: decision %d: %v", in.Seq, err))
	}
	if len(p.bySeq) == 0 {
		return
	}
	for _, output := range decision.Outputs {
		switch data := output.Data.(type) {
		case *events.AppClosed:
			p.forget(data.Tenant, data.App)
		case *events.AppRejected:
			p.forget(data.Tenant, data.App)
		}
	}
}

func (p payloads) fetch(seq uint64) (*events.Input, error) {
	if in := p.bySeq[seq]; in != nil {
		return in, nil
	}
	return nil, fmt.Errorf("input %d has no payload of an open application", seq)
}

func (p payloads) forget(tenant, app string) {
	key := events.AppKey(tenant, app)
	for _, seq := range p.byApp[key] {
		delete(p.bySeq, seq)
	}
	delete(p.byApp, key)
}

func hasPayload(in *events.Input) bool {
	for range in.Payloads() {
		return true
	}
	return false
}
