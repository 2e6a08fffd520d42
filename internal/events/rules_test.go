package events_test

import (
	"errors"
	"maps"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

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
	{fromTenant, submitted, `{"app":"a","resource":{"memory":"200Ti","vcores":0.25},"label":["h100","a100","*"],"max_runtime":"90m","retries":2,"rerun":0,"set":"s","within":"rack"}`},
	{fromTenant, "app.cancelled", `{"app":"a"}`},
	{fromOperator, "app.cancelled", `{"tenant":"ml","set":"s"}`},
	{fromTenant, "app.updated", `{"set":"s","priority":0,"paused":false}`},
	{fromOperator, "app.updated", `{"tenant":"ml","app":"a","paused":true}`},
	{fromSubcluster, "containers.granted", `{"tenant":"ml","app":"a","attempt":1,"priority":0,"id":0,"containers":[{"container":"c1","node":"n1"}]}`},
	{fromSubcluster, "containers.ended", `{"subcluster":"east","tenant":"ml","app":"a","attempt":1,"containers":["c1"],"lost":true,"exit_code":0,"message":"m"}`},
	{fromSubcluster, "app.refused", `{"tenant":"ml","app":"a","attempt":1,"reason":"no such queue","id":3}`},
	{fromSubcluster, "app.finished", `{"tenant":"ml","app":"a","attempt":2,"reason":"done","outcome":"succeeded","exit_code":-1}`},
	{fromSubcluster, "app.recalled", `{"tenant":"ml","app":"a","attempt":2,"set":"s","outcome":"succeeded","exit_code":1,"message":"done"}`},
	{fromOperator, "subcluster.marked", `{"subcluster":"east","state":"draining","reason":"upgrade","until":"2030-01-02T16:04:05+01:00"}`},
	{fromOperator, "config.applied", `{"config":{"discovery":"1s"},"expect_version":0,"parts":2}`},
	{fromOperator, "config.part", `{"index":1,"text":"{\"a\":"}`},
	{"heddle.sys.view", "view.changed", `{"subcluster":"east","silent":true,"feedback":true,"more":true,"heard":true,"step":{"vcores":"1m"},"settled":[{"node":"n1","seq":4}],` +
		`"nodes":[{"node":"n1","rack":"/r1","label":"gpu","capacity":{"memory":8},"state":"lost","reports":true},{"node":"n2","state":"standby","others":{}}],` +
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
		{structured(fromTenant, submitted, `{"app":"a","resource":{"memory":1024},"label":"","max_runtime":"1.5d"}`),
			&events.AppSubmitted{Tenant: "ml", App: "a", Resource: oneGi, Queue: "default", Count: 1, MaxRuntime: events.Duration(36 * time.Hour)}},
		{structured(fromOperator, "app.cancelled", `{"tenant":"ml","app":"a"}`), &events.AppCancelled{Tenant: "ml", App: "a", Operator: "ops"}},
		{structured(fromSubcluster, "app.finished", `{"tenant":"ml","app":"a","attempt":1,"exit_code":3}`),
			&events.AppFinished{Report: events.Report{Subcluster: "east", Tenant: "ml", App: "a", Attempt: 1}, Outcome: events.OutcomeFailed, ExitCode: new(int32(3))}},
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

		"numeric label":       {app(`"label":7`), refusal{invalid, "label", "must be a string"}, false},
		"empty among labels":  {app(`"label":["a",""]`), refusal{invalid, "label[1]", "empty"}, false},
		"too many labels":     {app(`"label":` + list(`"a"`, 17)), refusal{limit, "label", "limit is 16"}, false},
		"run time in seconds": {app(`"max_runtime":60`), refusal{invalid, "max_runtime", "a duration such as"}, false},
		"run time in words":   {app(`"max_runtime":"1 hour"`), refusal{invalid, "max_runtime", "a duration such as"}, false},
		"negative run time":   {app(`"max_runtime":"-1h"`), refusal{invalid, "max_runtime", "a duration such as"}, false},
		"endless run time":    {app(`"max_runtime":"99999d"`), refusal{invalid, "max_runtime", "up to 25000d"}, beyondSchema},
		"no run time at all":  {app(`"max_runtime":"0s"`), refusal{invalid, "max_runtime", "at least 1ms"}, beyondSchema},
		"too many retries":    {app(`"retries":101`), refusal{limit, "retries", "limit is 100"}, false},
		"negative retries":    {app(`"retries":-1`), refusal{invalid, "retries", "at least 0"}, false},
		"rerun as a flag":     {app(`"rerun":true`), refusal{invalid, "rerun", "whole number"}, false},
		"negative rerun":      {app(`"rerun":-1`), refusal{invalid, "rerun", "at least 0"}, false},
		"long set":            {app(`"set":"` + strings.Repeat("x", 256) + `"`), refusal{limit, "set", "limit is 255"}, false},
		"within a node":       {app(`"within":"node"`), refusal{invalid, "within", "one of rack"}, false},

		"cancel of nothing":       {structured(fromTenant, "app.cancelled", `{"app":null}`), refusal{invalid, "app", `unless "set"`}, false},
		"cancel of both":          {structured(fromTenant, "app.cancelled", `{"app":"a","set":"s"}`), refusal{invalid, "set", `with "app"`}, false},
		"tenant as an operator":   {structured(fromTenant, "app.cancelled", `{"app":"a","operator":"ops"}`), refusal{unknown, "operator", "app, set, tenant"}, false},
		"operator without tenant": {structured(fromOperator, "app.cancelled", `{"app":"a"}`), refusal{invalid, "tenant", "required"}, beyondSchema},
		"update of nothing":       {structured(fromTenant, "app.updated", `{"app":"a","paused":null}`), refusal{invalid, "priority", "must change"}, false},
		"unreportable outcome":    {report("app.finished", `"attempt":1,"outcome":"timed_out"`), refusal{invalid, "outcome", "succeeded, failed"}, false},
		"running and ended":       {report("app.recalled", `"attempt":1,"running":true,"outcome":"failed"`), refusal{invalid, "outcome", "left out"}, beyondSchema},
		"exit code as text":       {report("containers.ended", `"attempt":1,"containers":["c"],"exit_code":"1"`), refusal{invalid, "exit_code", "whole number"}, false},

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
		"operator submits":   {structured(fromOperator, submitted, smallApp), refusal{wrong, "type", "heddle.in.app.<tenant>"}, "admin.ops"},
		"subcluster cancels": {structured(fromSubcluster, "app.cancelled", `{"tenant":"ml","app":"a"}`), refusal{wrong, "type", "heddle.in.app.<tenant>"}, "subcluster.east"},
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

// TestNullIsAbsent drops each member of each sample's data in turn. Wherever that is allowed, null must mean the
// same, to the decoder and to the schema.
func TestNullIsAbsent(t *testing.T) {
	beats := []struct{ subject, name, data string }{
		{fromNodes, heartbeat, `{"node":"n","rack":"r","label":"l","capacity":{},"others":{},"state":"gone","feedback":true,"step":{},"nodes":null,"available":null}`},
		{fromNodes, heartbeat, `{"nodes":[{"node":"n","capacity":{},"rack":null,"state":null}],"node":null,"subcluster":"east"}`},
		{fromTenant, "containers.asked", `{"app":"a","release":[],"asks":[{"id":1,"count":1,"name":null,"resource":null,"process":{"cpu":null,"memory":{"network":null}}}]}`},
	}
	for _, s := range append(beats, samples...) {
		var data map[string]any
		if err := json.Unmarshal([]byte(s.data), &data); err != nil {
			t.Fatal(err)
		}
		with := func(data map[string]any) events.Message {
			text, _ := json.Marshal(data)
			m := structured(s.subject, s.name, string(text))
			m.Data = append([]byte(`{"time":null,"traceparent":null,`), m.Data[1:]...)
			return m
		}
		for name := range data {
			absent, null := maps.Clone(data), maps.Clone(data)
			delete(absent, name)
			null[name] = nil
			if ns.Check(with(absent)) != nil || eventstest.Check(structured(s.subject, s.name, string(must(json.Marshal(absent)))).Data) != nil || name == "payload" {
				continue
			}
			if err := errors.Join(ns.Check(with(null)), eventstest.CheckSchema(s.name, with(null).Data)); err != nil {
				t.Errorf("%s with a null %s: %v", s.name, name, err)
			}
			if got, want := ns.DecodeInput(1, logged, with(null)), ns.DecodeInput(1, logged, with(absent)); !reflect.DeepEqual(got, want) {
				t.Errorf("%s with a null %s: got %+v, want %+v", s.name, name, got.Data, want.Data)
			}
		}
		eventstest.Validate(t, structured(s.subject, s.name, s.data).Data)
	}
}

func TestMemoryInBytesDrawsAnObjection(t *testing.T) {
	for resource, objects := range map[string]bool{
		`{"memory":134217728}`: true, `{"memory":"8589934592"}`: true, `{"memory-mb":8e9}`: true, `{"memory":134217728.5}`: true,
		`{"memory":134217727}`: false, `{"memory":1342177.28001}`: false, `{"memory":"128Ti"}`: false, `{"memory":"134217728Mi"}`: false, `{"scratch":8589934592}`: false,
		`"<memory:8589934592, vCores:1>"`: false, `"memory=8589934592"`: false, `{"proto":"CICAgIAgEAE="}`: false,
	} {
		for field, m := range map[string]events.Message{
			"resource.memory":         structured(fromTenant, submitted, `{"app":"a","resource":`+resource+`}`),
			"asks[1].resource.memory": structured(fromTenant, "containers.asked", `{"app":"a","asks":[{"id":1,"count":1},{"id":2,"count":1,"resource":`+resource+`}]}`),
		} {
			in := accepted(t, m)
			// A client that reads an input and sends it on must not change the verdict.
			again := must(ns.EncodeInput(events.Envelope{}, in.Data))
			if (in.Objection != nil) != objects || (ns.Check(m) != nil) != objects || (ns.Check(again) != nil) != objects {
				t.Errorf("%s: objection %v, check %v, sent on %v", resource, in.Objection, ns.Check(m), ns.Check(again))
			} else if objects && (in.Objection.Field != field || !strings.Contains(in.Objection.Message, "write a unit")) {
				t.Errorf("%s: %+v", resource, in.Objection)
			}
		}
	}
}
