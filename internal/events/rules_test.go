package events_test

import (
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/events/eventstest"
	"github.com/heddle-io/heddle/internal/resources"
)

// samples has data for each type of input, with every field set.
var samples = []struct{ subject, name, data string }{
	{fromTenant, submitted, `{"tenant":"ml","app":"a","resource":{"memory":"4Gi","vcores":2,"yarn.io/gpu":1},"queue":"q","priority":-3,"count":2,` +
		`"label":"gpu","blacklist":["west"],"locality":{"nodes":["n1"],"racks":["/r1"],"relax":false},"payload":{"cmd":["x",1]}}`},
	{fromTenant, submitted, `{"app":"a","resource":"<memory:1024, vCores:1>","requests":[{"name":"n1","relax":false},{"name":"*"}]}`},
	{fromTenant, "containers.asked", `{"app":"a","asks":[{"id":1,"name":"n1","count":2,"resource":{"memory":512},"priority":5,"payload":"p"},` +
		`{"id":2,"count":0,"process":{"cpu":1.5,"slots":2,"external":{"gpu":1},"memory":{"task_heap":"1Gi"}}}],"release":["c1"]}`},
	{fromTenant, "app.cancelled", `{"app":"a"}`},
	{fromSubcluster, "containers.granted", `{"tenant":"ml","app":"a","attempt":1,"priority":0,"id":0,"containers":[{"container":"c1","node":"n1"}]}`},
	{fromSubcluster, "containers.ended", `{"subcluster":"east","tenant":"ml","app":"a","attempt":1,"containers":["c1"],"lost":true}`},
	{fromSubcluster, "app.refused", `{"tenant":"ml","app":"a","attempt":1,"reason":"no such queue"}`},
	{fromSubcluster, "app.finished", `{"tenant":"ml","app":"a","attempt":2,"reason":"done"}`},
	{fromOperator, "subcluster.marked", `{"subcluster":"east","state":"draining","reason":"upgrade","until":"2030-01-02T16:04:05+01:00"}`},
	{fromOperator, "config.applied", `{"config":{"discovery":"1s"},"expect_version":0,"parts":2}`},
	{fromOperator, "config.part", `{"index":1,"text":"{\"a\":"}`},
	{"heddle.sys.view", "view.changed", `{"subcluster":"east","silent":true,"feedback":true,"more":true,"settled":[{"node":"n1","seq":4}],` +
		`"nodes":[{"node":"n1","rack":"/r1","label":"gpu","capacity":{"memory":8},"state":"lost","reports":true}],` +
		`"free":[{"label":"gpu","total":{"memory":4},"shapes":[{"free":{"memory":4},"nodes":1}]}]}`},
	{"heddle.sys.tick", "tick", `{"elapsed_ms":1000,"fresh":true}`},
	{"heddle.sys.continue", "continue", `{}`},
}

func TestEveryInputSurvivesEncodingAndMatchesItsSchema(t *testing.T) {
	seen := map[string]bool{"node.heartbeat": true} // it has its own tests
	for _, s := range samples {
		seen[s.name] = true
		t.Run(s.name, func(t *testing.T) {
			original := structured(s.subject, s.name, s.data)
			eventstest.Validate(t, original.Data)
			want := accepted(t, original)
			m, err := ns.EncodeInput(events.Envelope{Sender: want.Sender, ID: "e1", Source: "/test"}, want.Data)
			if err != nil {
				t.Fatal(err)
			}
			eventstest.Validate(t, m.Data)
			for _, again := range []events.Message{m, binary(s.subject, s.name, s.data)} {
				if got := accepted(t, again); !reflect.DeepEqual(got, want) {
					t.Errorf("got  %+v %+v\nwant %+v %+v", got, got.Data, want, want.Data)
				}
			}
			deduplicated := !strings.HasPrefix(s.subject, "heddle.sys.") && s.name != "config.part"
			if hasKey := want.Key != (events.Key{}); hasKey != deduplicated {
				t.Errorf("key is %x", want.Key)
			}
		})
	}
	for _, data := range events.InputTypes() {
		if !seen[data.Name()] {
			t.Errorf("no sample of %s", data.Name())
		}
	}
}

func TestDefaultsAreFilledIn(t *testing.T) {
	oneGi := resources.Resource{{Name: resources.Memory, Value: 1024}}
	for _, c := range []struct {
		m    events.Message
		want events.InputData
	}{
		{structured(fromTenant, submitted, `{"app":"a","resource":{"memory":"1Gi"},"count":null,"queue":null,"locality":{}}`),
			&events.AppSubmitted{Tenant: "ml", App: "a", Resource: oneGi, Queue: "default", Count: 1}},
		{structured(fromTenant, "containers.asked", `{"app":"a","asks":[{"id":4,"count":2000000001}]}`),
			&events.ContainersAsked{Tenant: "ml", App: "a", Asks: []events.Ask{{ID: 4, Name: "*", Count: 2000000001}}}},
		{structured(fromSubcluster, "app.finished", `{"tenant":"ml","app":"a","attempt":1,"reason":"`+strings.Repeat("é", 600)+`"}`),
			&events.AppFinished{Report: events.Report{Subcluster: "east", Tenant: "ml", App: "a", Attempt: 1}, Reason: strings.Repeat("é", 510) + "..."}},
		{structured(fromOperator, "subcluster.marked", `{"subcluster":"east","state":"blacklisted","until":"2030-01-02T01:00:00+01:00"}`),
			&events.SubclusterMarked{Subcluster: "east", State: "blacklisted", Until: time.Date(2030, 1, 2, 0, 0, 0, 0, time.UTC)}},
		{structured("heddle.sys.claim", "continue", `{}`), &events.Continue{}},
	} {
		if got := accepted(t, c.m).Data; !reflect.DeepEqual(got, c.want) {
			t.Errorf("got  %+v\nwant %+v", got, c.want)
		}
	}
}

func TestTheRouterJudgesTheLengthOfRequests(t *testing.T) {
	for _, n := range []int{1, 2, 4, events.MaxLocalityNames} {
		in := accepted(t, structured(fromTenant, submitted, `{"app":"a","resource":{},"requests":`+list(`{"name":""}`, n)+`}`))
		if got := len(in.Data.(*events.AppSubmitted).Requests); got != n {
			t.Errorf("%d requests became %d", n, got)
		}
	}
}

func TestBadDataIsRefusedByName(t *testing.T) {
	const (
		invalid = events.ReasonInvalidField
		unknown = events.ReasonUnknownField
		limit   = events.ReasonLimit
		// Where a schema cannot express a rule, or takes a wider view of it.
		beyondSchema = true
	)
	app := func(fields string) events.Message {
		return structured(fromTenant, submitted, `{"app":"a","resource":{"memory":1},`+fields+`}`)
	}
	sized := func(resource string) events.Message {
		return structured(fromTenant, submitted, `{"app":"a","resource":`+resource+`}`)
	}
	asks := func(asks string) events.Message {
		return structured(fromTenant, "containers.asked", `{"app":"a","asks":`+asks+`}`)
	}
	report := func(name, fields string) events.Message {
		return structured(fromSubcluster, name, `{"tenant":"ml","app":"a",`+fields+`}`)
	}
	mark := func(fields string) events.Message {
		return structured(fromOperator, "subcluster.marked", `{`+fields+`}`)
	}
	const containers = `"containers":[{"container":"c","node":"n"}]`
	deep := strings.Repeat("[", events.MaxPayloadDepth+1) + strings.Repeat("]", events.MaxPayloadDepth+1)

	for name, c := range map[string]struct {
		m            events.Message
		want         refusal
		beyondSchema bool
	}{
		"misspelt field":        {app(`"blaklist":["east"]`), refusal{unknown, "blaklist", "app, blacklist, count"}, false},
		"field in another case": {app(`"Queue":"q"`), refusal{unknown, "Queue", "no field"}, false},
		"nested unknown field":  {app(`"locality":{"node":["n"]}`), refusal{unknown, "locality.node", "nodes, racks, relax"}, false},
		"enormous field":        {app(`"` + strings.Repeat("x", 5000) + `":1`), refusal{unknown, strings.Repeat("x", 252) + "...", "no field"}, false},
		"field twice":           {app(`"app":"b"`), refusal{invalid, "app", "twice"}, beyondSchema},
		"twice in the payload":  {app(`"payload":{"k":1,"k":2}`), refusal{invalid, "payload.k", "twice"}, beyondSchema},
		"no app":                {structured(fromTenant, submitted, `{"resource":{}}`), refusal{invalid, "app", "required"}, false},
		"long app":              {structured(fromTenant, "app.cancelled", `{"app":"`+strings.Repeat("x", 256)+`"}`), refusal{limit, "app", "limit is 255"}, false},
		"numeric app":           {structured(fromTenant, "app.cancelled", `{"app":7}`), refusal{invalid, "app", "must be a string"}, false},
		"no resource":           {structured(fromTenant, submitted, `{"app":"a"}`), refusal{invalid, "resource", "required"}, false},
		"null resource":         {sized(`null`), refusal{invalid, "resource", "required"}, false},
		"numeric resource":      {sized(`4`), refusal{invalid, "resource", "is an object"}, false},
		"negative amount":       {sized(`{"vcores":-1}`), refusal{invalid, "resource.vcores", "negative"}, false},
		"unclear unit":          {sized(`{"memory":"1gb"}`), refusal{invalid, "resource.memory", "Gi"}, beyondSchema},
		"size times count": {structured(fromTenant, submitted, `{"app":"a","resource":{"memory":4611686018427387904},"count":2}`),
			refusal{invalid, "resource", "overflows 64 bits"}, beyondSchema},
		"count of zero":       {app(`"count":0`), refusal{invalid, "count", "at least 1"}, false},
		"count as text":       {app(`"count":"2"`), refusal{invalid, "count", "whole number"}, false},
		"fractional count":    {app(`"count":1.5`), refusal{invalid, "count", "whole number"}, false},
		"count past 32 bits":  {app(`"count":2147483648`), refusal{invalid, "count", "32 bits"}, false},
		"blacklist as text":   {app(`"blacklist":"east"`), refusal{invalid, "blacklist", "an array"}, false},
		"blacklisted pattern": {app(`"blacklist":["east","w.*"]`), refusal{invalid, "blacklist[1]", "letters, digits"}, false},
		"both localities":     {app(`"requests":[{"name":"*"}],"locality":{"nodes":["n"]}`), refusal{invalid, "locality", `"requests"`}, beyondSchema},
		"empty node":          {app(`"locality":{"nodes":["n",""]}`), refusal{invalid, "locality.nodes[1]", "empty"}, false},
		"strict for nowhere":  {app(`"locality":{"relax":false}`), refusal{invalid, "locality", "must name"}, beyondSchema},
		"too many nodes":      {app(`"locality":{"nodes":` + list(`"n"`, 257) + `}`), refusal{limit, "locality", "limit is 256"}, false},
		"too many requests":   {app(`"requests":` + list(`{"name":"n"}`, 257)), refusal{limit, "requests", "limit is 256"}, false},
		"relax as text":       {app(`"requests":[{"name":"n","relax":"no"}]`), refusal{invalid, "requests[0].relax", "true or false"}, false},
		"deep payload":        {app(`"payload":` + deep), refusal{limit, "payload", "nested"}, beyondSchema},

		"reserved id":       {asks(`[{"id":1,"count":1},{"id":0,"count":1}]`), refusal{invalid, "asks[1].id", "reserved"}, false},
		"negative id":       {asks(`[{"id":-1,"count":1}]`), refusal{invalid, "asks[0].id", "at least 1"}, false},
		"no id":             {asks(`[{"count":1}]`), refusal{invalid, "asks[0].id", "required"}, false},
		"no count":          {asks(`[{"id":1}]`), refusal{invalid, "asks[0].count", "required"}, false},
		"null count":        {asks(`[{"id":1,"count":null}]`), refusal{invalid, "asks[0].count", "required"}, false},
		"negative count":    {asks(`[{"id":1,"count":-1}]`), refusal{invalid, "asks[0].count", "at least 0"}, false},
		"negative priority": {asks(`[{"id":1,"count":1,"priority":-1}]`), refusal{invalid, "asks[0].priority", "at least 0"}, false},
		"two sizes":         {asks(`[{"id":1,"count":1,"resource":{},"process":{"memory":1}}]`), refusal{invalid, "asks[0].process", `"resource"`}, false},
		"misspelt process":  {asks(`[{"id":1,"count":1,"process":{"memory":1,"cpus":1}}]`), refusal{unknown, "asks[0].process.cpus", "cpu, slots"}, false},
		"process as text":   {asks(`[{"id":1,"count":1,"process":"big"}]`), refusal{invalid, "asks[0].process", "is an object"}, false},
		"too many asks":     {asks(list(`{"id":1,"count":1}`, events.MaxAsks+1)), refusal{limit, "asks", "limit is 10000"}, false},

		"no attempt":          {report("app.finished", `"reason":""`), refusal{invalid, "attempt", "start at 1"}, false},
		"attempt zero":        {report("app.refused", `"attempt":0`), refusal{invalid, "attempt", "start at 1"}, false},
		"report of no tenant": {structured(fromSubcluster, "app.finished", `{"app":"a","attempt":1}`), refusal{invalid, "tenant", "required"}, false},
		"wildcard tenant":     {structured(fromSubcluster, "app.finished", `{"tenant":">","app":"a","attempt":1}`), refusal{invalid, "tenant", "letters"}, false},
		"no priority":         {report("containers.granted", `"attempt":1,`+containers), refusal{invalid, "priority", "required"}, false},
		"no containers":       {report("containers.granted", `"attempt":1,"priority":0,"containers":[]`), refusal{invalid, "containers", "required"}, false},
		"no node":             {report("containers.granted", `"attempt":1,"priority":0,"containers":[{"container":"c"}]`), refusal{invalid, "containers[0].node", "required"}, false},
		"too many ended":      {report("containers.ended", `"attempt":1,"containers":`+list(`"c"`, 1001)), refusal{limit, "containers", "limit is 1000"}, false},

		"unmarkable state": {mark(`"subcluster":"east","state":"drained"`), refusal{invalid, "state", "active, blacklisted, draining, removed"}, false},
		"until as a date":  {mark(`"subcluster":"east","state":"active","until":"2030-01-02"`), refusal{invalid, "until", "RFC 3339"}, beyondSchema},
		"config as text":   {structured(fromOperator, "config.applied", `{"config":"a: b"}`), refusal{invalid, "config", "JSON object"}, false},
		"time going back":  {structured("heddle.sys.tick", "tick", `{"elapsed_ms":-1}`), refusal{invalid, "elapsed_ms", "at least 0"}, false},
		"view of nobody":   {structured("heddle.sys.view", "view.changed", `{}`), refusal{invalid, "subcluster", "required"}, false},
	} {
		t.Run(name, func(t *testing.T) {
			refused(t, c.m, c.want)
			if !c.beyondSchema && eventstest.Check(c.m.Data) == nil {
				t.Error("the schema accepts it")
			}
		})
	}
}

func TestTheSubjectDecidesWhoMaySayWhat(t *testing.T) {
	const wrong = events.ReasonWrongSubject
	const finished = `{"subcluster":"west","tenant":"ml","app":"a","attempt":1}`
	for name, c := range map[string]struct {
		m        events.Message
		want     refusal
		answered string
	}{
		"another tenant":     {structured(fromTenant, "app.cancelled", `{"tenant":"web","app":"a"}`), refusal{wrong, "tenant", `"web"`}, "app.ml"},
		"another subcluster": {structured(fromSubcluster, "app.finished", finished), refusal{wrong, "subcluster", `"west"`}, "subcluster.east"},
		"tenant reports":     {structured(fromTenant, "app.finished", finished), refusal{wrong, "type", "heddle.in.subcluster.<subcluster>"}, "app.ml"},
		"tenant configures":  {structured(fromTenant, "config.applied", `{"config":{}}`), refusal{wrong, "type", "heddle.in.admin.<operator>"}, "app.ml"},
		"tenant ticks":       {structured("heddle.in.app.tick", "tick", `{}`), refusal{wrong, "type", "only workers"}, "app.tick"},
		"tick as a view":     {structured("heddle.sys.view", "tick", `{}`), refusal{wrong, "type", "heddle.sys.tick"}, "sys.view"},
		"submission as sys":  {structured("heddle.sys.tick", submitted, smallApp), refusal{wrong, "type", "heddle.in.app.<tenant>"}, "sys.tick"},
		"logged heartbeat":   {structured(fromSubcluster, "node.heartbeat", oneNode), refusal{wrong, "type", "heddle.heartbeat.<subcluster>"}, "subcluster.east"},
		"good heartbeat":     {structured(fromNodes, "node.heartbeat", oneNode), refusal{wrong, "", "core NATS"}, "heartbeat.east"},
		"an output":          {structured(fromTenant, "app.placed", `{}`), refusal{events.ReasonUnknownType, "type", "heddle.app.cancelled.v1, heddle.app.submitted.v1"}, "app.ml"},
		"no sender":          {structured("heddle.in.app", submitted, smallApp), refusal{wrong, "tenant", "heddle.in.app.<tenant>"}, "app._"},
		"two senders":        {structured("heddle.in.app.web.ml", submitted, smallApp), refusal{wrong, "tenant", "letters, digits"}, "app._"},
		"enormous sender":    {structured("heddle.in.app."+strings.Repeat("x", 4000), submitted, smallApp), refusal{wrong, "tenant", "1 to 64"}, "app._"},
		"bad bytes":          {structured("heddle.in.app.\xff", submitted, smallApp), refusal{wrong, "tenant", "1 to 64"}, "app._"},
		"unknown kind":       {structured("heddle.in.apps.ml", submitted, smallApp), refusal{wrong, "type", "belongs on"}, "_._"},
		"sys under in":       {structured("heddle.in.sys.tick", "tick", `{}`), refusal{wrong, "type", "only workers"}, "_._"},
		"other namespace":    {structured("other.in.app.ml", submitted, smallApp), refusal{wrong, "type", "belongs on"}, "_._"},
	} {
		t.Run(name, func(t *testing.T) {
			in := refused(t, c.m, c.want)
			if got := ns.OutputSubject(&events.InputRefused{Subject: in.Subject}); got != "heddle.out.invalid."+c.answered {
				t.Errorf("answered on %s", got)
			}
		})
	}
}
